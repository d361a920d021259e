// The moments that led up to a query.

import { h } from "../app/dom.js";
import { clamp } from "../app/format.js";
import { paint } from "./stage.js";

const PLAY_MS = 220;
const THUMBNAIL_WIDTH = 192;

export class Filmstrip {
  element = h(".filmstrip", { role: "group", "aria-label": "The moments before" });
  /** How many moments before the last the one on screen is. */
  back = 0;

  #moments = [];
  #timer;

  /** `show(moment)` puts a moment on the stage. */
  constructor(show, signal) {
    this.show = show;
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  load(moments) {
    this.#moments = moments;
    const frame = ({ bitmap, step }, at) => {
      const ago = moments.at(-1).step - step;
      const attributes = { "aria-label": `Step ${step}`, onclick: () => this.goTo(moments.length - 1 - at) };
      return h(
        "button",
        attributes,
        bitmap && paint(h("canvas"), bitmap, THUMBNAIL_WIDTH),
        h("span", ago ? `−${ago}` : "now"),
      );
    };
    // With no query the old frames keep their room, so that the stage does not jump.
    if (moments.length > 0) this.element.replaceChildren(...moments.map(frame));
    this.element.inert = moments.length === 0;
    this.goTo(0);
  }

  goTo(back) {
    clearTimeout(this.#timer);
    this.back = clamp(back, 0, Math.max(this.#moments.length - 1, 0));
    const at = this.#moments.length - 1 - this.back;
    [...this.element.children].forEach((frame, index) => frame.setAttribute("aria-pressed", index === at));
    if (at >= 0) this.show(this.#moments[at]);
  }

  play(back = this.#moments.length - 1) {
    this.goTo(back);
    if (this.back > 0) this.#timer = setTimeout(() => this.play(this.back - 1), PLAY_MS);
  }
}
