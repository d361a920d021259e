// A value from the service, kept fresh by polling until `signal` aborts.

import { ApiError, get, getPatiently, sleep } from "./api.js";

export class Feed {
  #listeners = [];
  #asked = 0;
  #shown = 0;

  static async open(path, signal, everyMs = 1000) {
    const feed = new Feed(path, signal, await getPatiently(path, signal));
    feed.#poll(everyMs);
    return feed;
  }

  constructor(path, signal, value) {
    Object.assign(this, { path, signal, value });
  }

  /** Calls `listener` now, and with every later value. */
  watch(listener) {
    this.#listeners.push(listener);
    listener(this.value);
  }

  async refresh() {
    const turn = ++this.#asked;
    try {
      const value = await get(this.path, this.signal);
      if (turn < this.#shown) return;
      this.#shown = turn;
      this.value = value;
    } catch (error) {
      // The banner reports a lost connection, and the next poll tries again.
      if (error instanceof ApiError || this.signal.aborted) return;
      throw error;
    }
    for (const listener of this.#listeners) listener(this.value);
  }

  async #poll(everyMs) {
    while (!this.signal.aborted) {
      await sleep(everyMs);
      await this.refresh();
    }
  }
}
