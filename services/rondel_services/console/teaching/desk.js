// The queries that one person holds: the one on screen, and the next, decoded and ready.

import { ApiError, patiently, post, sleep } from "../app/api.js";
import { toast } from "../app/dialogs.js";
import { repeat } from "../app/dom.js";
import { deliver } from "./outbox.js";
import { isPresent, watchPresence } from "./presence.js";
import { decode } from "./stage.js";

const HELD = 2;
const CLAIM_WAIT_SECONDS = 5;
const RETRY_MS = 1000;
const TEND_MS = 250;
const MAX_UNDO = 100;

const seconds = () => performance.now() / 1000;

// `crypto.randomUUID` exists only over HTTPS and on loopback.
const newLease = () =>
  [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16).padStart(8, "0")).join("");

async function prepare(query) {
  const renewedAt = seconds();
  return { ...query, moments: await Promise.all(query.moments.map(decode)), renewedAt, seconds: 0 };
}

export class Desk {
  /** Whether the person has gone quiet, so that nothing is held or claimed for them. */
  resting = false;
  saved = 0;

  #held = [];
  #answered = [];
  #claiming = null;
  #undoing = false;
  #activeAt = seconds();
  #lookingSince = null;

  /** `changed()` follows every change. */
  constructor(api, changed, signal) {
    Object.assign(this, { api, changed, signal });
    for (const type of ["keydown", "pointerdown", "pointermove"]) {
      addEventListener(type, () => this.stir(), { signal, capture: true });
    }
    watchPresence((present) => this.#onPresence(present), signal);
    addEventListener("pagehide", () => this.#rest(), { signal });
    signal.addEventListener("abort", () => this.#rest());
    repeat(() => this.#tend(), TEND_MS, signal);
  }

  get current() {
    return this.#undoing ? undefined : this.#held[0];
  }

  get canUndo() {
    return this.#answered.length > 0 && !this.#undoing;
  }

  /** Notes that the person is there. */
  stir() {
    this.#activeAt = seconds();
    if (this.resting) this.#change(() => (this.resting = false));
    this.#fill();
  }

  answer(action) {
    const query = this.#take();
    if (!query) return;
    const delivery = deliver(this.#path(query.lease, "label"), { action, seconds: query.seconds });
    this.#answered = [...this.#answered.slice(1 - MAX_UNDO), { lease: query.lease, delivery }];
    delivery.then((saved) => this.#change(() => (this.saved += Number(saved))));
    this.changed();
  }

  skip() {
    const query = this.#take();
    if (query) this.#tell(query.lease, "skip", { seconds: query.seconds });
  }

  /** Retracts the latest answer, and puts its query back on screen. */
  async undo() {
    if (!this.canUndo) return;
    const answer = this.#answered.pop();
    this.#change(() => (this.#undoing = true));
    try {
      if (!(await answer.delivery)) return;
      const query = await prepare(await post(this.#path(answer.lease, "undo"), { lease: newLease() }));
      this.saved -= 1;
      if (this.resting) this.#tell(query.lease, "release");
      else this.#held.unshift(query);
    } catch (error) {
      if (error.transient) this.#answered.push(answer);
      toast(`The label was not undone: ${error.message}`, "error");
    } finally {
      this.#change(() => (this.#undoing = false));
    }
  }

  #path(lease, verb) {
    return `${this.api}/leases/${lease}/${verb}`;
  }

  /** For calls whose loss costs nothing, since a lease expires anyway. */
  #tell(lease, verb, body) {
    post(this.#path(lease, verb), body).catch(() => {});
  }

  /** Every change goes through here, so that time is charged to the query that was being looked at. */
  #change(update, present = isPresent()) {
    if (this.current && this.#lookingSince != null) this.current.seconds += seconds() - this.#lookingSince;
    update();
    this.#lookingSince = present ? seconds() : null;
    if (!this.signal.aborted) this.changed();
  }

  #take() {
    const query = this.current;
    if (query) this.#change(() => this.#held.shift());
    this.stir();
    return query;
  }

  #onPresence(present) {
    this.#change(() => {}, present);
    if (document.hidden) this.#rest();
    else if (present) this.stir();
  }

  #rest() {
    for (const lease of [...this.#held.map((query) => query.lease), this.#claiming])
      if (lease) this.#tell(lease, "release");
    this.#change(() => {
      this.#held = [];
      this.resting = true;
    });
  }

  async #fill() {
    while (!this.#claiming && !this.resting && this.#held.length < HELD) {
      const lease = (this.#claiming = newLease());
      const asked = seconds();
      const query = await this.#claim(lease);
      if (query && this.resting) this.#tell(lease, "release");
      else if (query) this.#change(() => this.#held.push(query));
      else await sleep(RETRY_MS - 1000 * (seconds() - asked));
      this.#claiming = null;
    }
  }

  async #claim(lease) {
    try {
      const query = await patiently(() => post(`${this.api}/claim`, { lease, wait: CLAIM_WAIT_SECONDS }), this.signal);
      return query && (await prepare(query));
    } catch (error) {
      if (error instanceof ApiError && error.status !== 409) toast(error.message, "error");
      return null;
    }
  }

  /** Renews the leases of a person who has stirred, and gives up those of one who has not. */
  #tend() {
    for (const query of this.#held) {
      const used = (seconds() - query.renewedAt) / query.lease_seconds;
      if (used > 1 / 3 && this.#activeAt > query.renewedAt) this.#renew(query);
      else if (used > 0.9) return this.#rest();
    }
  }

  async #renew(query) {
    query.renewedAt = seconds();
    try {
      await post(this.#path(query.lease, "renew"));
    } catch (error) {
      if (error.transient) return;
      this.#change(() => (this.#held = this.#held.filter((other) => other !== query)));
      this.#fill();
    }
  }
}
