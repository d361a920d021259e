// Drives one live environment: it paces the frames, and answers each from the person's hands or for the learner.

import { toast } from "../app/dialogs.js";
import { announce } from "../app/dom.js";
import { Hands } from "./hands.js";
import { LiveLink } from "./live-link.js";
import { isPresent, watchPresence } from "./presence.js";
import { decode } from "./stage.js";
import { after, GRACE_MS, needsPerson } from "./takeover.js";

const AWAY_MS = 5000;
// About a reaction time. What is older than this when a frame appears was not meant for that frame.
const STALE_MS = 200;

export class Pilot {
  state = "paused";
  /** "connecting", "lost", "closed", "waiting" (connected, with no frame for this person) or "live". */
  connection = "connecting";
  /** The frame on screen, or null. */
  frame = null;
  /** The person's latest action, or null once the learner has taken a step. */
  action = null;

  #speed;
  #unanswered = false;
  #answeredAt = -Infinity;
  #notBefore = 0;
  #stepWanted = false;
  #received = 0;
  #timers = {};

  /** `draw(moment)` must put the moment on screen before it returns. `changed()` follows every change. */
  constructor(api, controls, speed, { draw, changed }, signal) {
    Object.assign(this, { controls, draw, changed, hands: new Hands(controls) });
    this.#speed = speed;
    this.link = new LiveLink(api, { onmessage: (message) => this.#receive(message), onlost: () => this.#drop("lost") });
    watchPresence((present) => this.#send(present ? "focus" : "blur"), signal);
    signal.addEventListener("abort", () => this.#end());
  }

  start() {
    this.link.open();
    this.#send(isPresent() ? "focus" : "blur");
  }

  /** A multiple of real time, or 0 for one step at each press. */
  set speed(speed) {
    this.#speed = speed;
    this.#advance();
  }

  hold(source, meaning) {
    if (this.state === "away" || !this.frame) return;
    this.hands.hold(source, meaning);
    this.#send("grab");
  }

  release(source) {
    this.hands.release(source);
    this.#advance();
  }

  /** On a frame where the learner has called, this is the only thing that lets it go on. */
  handBack() {
    if (this.state === "away" || this.frame?.proposal == null) return;
    this.#stepWanted = true;
    this.#send("handBack");
  }

  toggle() {
    this.#send("toggle");
  }

  stop() {
    this.#send("stop");
  }

  #send(event) {
    this.#enter(after(this.state, event));
    this.#advance();
  }

  #enter(state) {
    if (state === this.state) return;
    const before = this.state;
    this.state = state;
    clearTimeout(this.#timers.state);
    if (state !== "learner") this.#stepWanted = false;
    // Whatever was down must be pressed again to count. The ramp of a run of taps survives the pauses between them.
    if (["paused", "learner", "away"].includes(state)) this.hands.clear();
    if (state === "grace") this.#timers.state = setTimeout(() => this.#graceOver(), GRACE_MS);
    if (state === "away") this.#timers.state = setTimeout(() => this.#vacate(), AWAY_MS);
    if (before === "away") this.link.open();
  }

  /** Step by step there is no hurry, so the person keeps control until they hand it back. */
  #graceOver() {
    if (this.#speed > 0) this.#send("timeout");
    else this.#timers.state = setTimeout(() => this.#graceOver(), GRACE_MS);
  }

  async #receive(message) {
    if (message.type === "error") return toast(message.detail, "error");
    if (message.type === "wait") return this.#drop("waiting");
    const turn = ++this.#received;
    const moment = await decode(message);
    if (turn !== this.#received) return;
    this.draw(moment);
    moment.bitmap?.close();
    const now = performance.now();
    // After a gap the person needs a moment to see the frame, before a key that is still down speaks for it.
    this.#notBefore = now - this.#answeredAt > STALE_MS ? now + Math.min(this.#interval, STALE_MS) : now;
    this.hands.dropTapsBefore(now - STALE_MS);
    // Nothing that was meant for one scene counts in another.
    if (message.episode !== this.frame?.episode || message.step !== this.frame.step + 1) this.#forgetInput();
    this.frame = message;
    this.connection = "live";
    this.#unanswered = true;
    announce("frame", { id: message.id, episode: message.episode, step: message.step });
    this.#advance();
  }

  #drop(connection) {
    this.#received += 1;
    this.#unanswered = false;
    // Someone who was demonstrating has not yet chosen to watch the learner.
    const carriesOn = connection === "waiting" && this.frame?.proposal !== null;
    this.connection = connection;
    this.frame = null;
    this.#forgetInput();
    this.#send(carriesOn ? "letGo" : "stop");
  }

  #forgetInput() {
    this.hands.clear();
    this.action = null;
    this.#stepWanted = false;
  }

  #vacate() {
    this.link.close();
    this.#drop("closed");
  }

  #end() {
    this.#received += 1;
    this.link.close();
    Object.values(this.#timers).forEach(clearTimeout);
  }

  get #interval() {
    return this.#speed > 0 ? 1000 / (this.controls.fps * this.#speed) : 0;
  }

  get #wantsStep() {
    if (this.state === "person") return this.#speed > 0 || this.hands.fresh;
    return this.state === "learner" && (this.#speed > 0 || this.#stepWanted);
  }

  /** Brings the state up to date with the hands and the frame. */
  #settle() {
    if (!this.hands.active) this.#enter(after(this.state, "letGo"));
    const handedBack = this.#stepWanted && this.frame?.proposal != null;
    if (!this.#unanswered || handedBack) return;
    this.#enter(after(this.state, needsPerson(this.frame) ? "ask" : "offer"));
  }

  /** Answers the frame on screen if someone is driving and its time has come. */
  #advance() {
    clearTimeout(this.#timers.pace);
    this.#settle();
    if (this.#unanswered && this.#wantsStep) {
      const due = Math.max(this.#answeredAt + this.#interval, this.#notBefore);
      const early = due - performance.now();
      if (early > 1) this.#timers.pace = setTimeout(() => this.#advance(), early);
      else this.#answer();
    }
    this.changed();
  }

  #answer() {
    this.action = this.state === "person" ? this.hands.sample() : null;
    const answer = { frame: this.frame.id, action: this.action };
    this.link.send(answer);
    this.#answeredAt = performance.now();
    this.#unanswered = this.#stepWanted = false;
    announce("answer", answer);
    this.#settle();
  }
}
