// The playhead of a replay. Moments are rendered on demand, so it asks for one at a time, and for the latest wanted.

import { getPatiently, sleep } from "../app/api.js";
import { clamp } from "../app/format.js";
import { decode } from "./stage.js";

export class Reel {
  step = 0;
  playing = false;

  #shown = null;
  #busy = false;

  /** `show(step, moment)` follows each move. `moment` is an Error if that step cannot be rendered. */
  constructor(path, steps, fps, show, signal) {
    Object.assign(this, { path, steps, fps, show, signal });
  }

  seek(step) {
    this.playing = false;
    this.step = clamp(step, 0, this.steps - 1);
    this.#run();
  }

  toggle() {
    this.playing = !this.playing;
    if (this.playing && this.step === this.steps - 1) this.step = 0;
    this.#shown = null;
    this.#run();
  }

  async #run() {
    if (this.#busy) return;
    this.#busy = true;
    while (this.#shown !== this.step) {
      const { step, signal } = this;
      const due = performance.now() + 1000 / this.fps;
      const moment = await getPatiently(`${this.path}/steps/${step}`, signal).then(decode, (error) => error);
      if (signal.aborted) return;
      if (moment instanceof Error || step === this.steps - 1) this.playing = false;
      this.#shown = step;
      this.show(step, moment);
      if (this.playing) await sleep(due - performance.now());
      if (this.playing && this.step === step) this.step += 1;
    }
    this.#busy = false;
  }
}
