// What a driving person holds right now, and the action that it comes to.

import { endOf, fit, isDiscrete, neutral, withGrips } from "./actions.js";

const RAMP_SECONDS = 0.2;

export class Hands {
  // Both map a source (a key, a pointer, the gamepad) to a key's meaning or to `{grip}`.
  #held = new Map();
  #fresh = new Map();
  #liftedAt = 0;
  // For each axis, how many steps its key has been held: negative toward the low end.
  #pushes = [];

  constructor(controls) {
    this.controls = controls;
  }

  /** Whether a control is held, or was tapped and has not counted yet. */
  get active() {
    return this.#held.size + this.#fresh.size > 0;
  }

  /** Whether something was pressed since the last sample. */
  get fresh() {
    return this.#fresh.size > 0;
  }

  hold(source, meaning) {
    if (!this.#held.has(source) || this.#fresh.has(source)) this.#fresh.set(source, meaning);
    this.#held.set(source, meaning);
  }

  release(source) {
    if (this.#held.delete(source)) this.#liftedAt = performance.now();
  }

  clear() {
    this.#held.clear();
    this.#fresh.clear();
    this.#pushes = [];
  }

  /** Forgets taps that ended before `time`. */
  dropTapsBefore(time) {
    if (this.#liftedAt >= time) return;
    for (const source of this.#fresh.keys()) if (!this.#held.has(source)) this.#fresh.delete(source);
  }

  /** The action for one step. Call it only while `active`. The latest of two controls that disagree wins. */
  sample() {
    const meanings = [...new Map([...this.#held, ...this.#fresh]).values()];
    this.#fresh.clear();
    if (isDiscrete(this.controls)) return [meanings.at(-1).option ?? meanings.at(-1).grip[0]];
    const ramped = this.controls.axes.map((axis, index) => this.#ramp(axis, index, meanings));
    return withGrips(neutral(this.controls), ramped, ...meanings.map(({ grip }) => grip));
  }

  #ramp(axis, index, meanings) {
    const direction = meanings.findLast((meaning) => meaning.axis === index)?.direction ?? 0;
    const before = this.#pushes[index] ?? 0;
    this.#pushes[index] = Math.sign(before) === direction ? before + direction : direction;
    const share = Math.min(Math.abs(this.#pushes[index]) / (RAMP_SECONDS * this.controls.fps), 1);
    const reach = share * Math.abs(endOf(axis, direction) - axis.neutral);
    return fit(axis, axis.neutral + direction * (axis.whole ? Math.ceil(reach) : reach));
  }
}
