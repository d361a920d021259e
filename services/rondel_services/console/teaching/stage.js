// Where a moment is shown: its picture, or its values if the environment cannot render.

import { fill, h } from "../app/dom.js";
import { fixed, number } from "../app/format.js";

const PIXEL_ART_WIDTH = 240;

/** Adds the decoded `bitmap`, so that showing the moment later takes no time. A broken picture leaves the values. */
export async function decode(moment) {
  if (!moment.image) return moment;
  try {
    const text = atob(moment.image.slice(moment.image.indexOf(",") + 1));
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return { ...moment, bitmap: await createImageBitmap(new Blob([bytes])) };
  } catch {
    return moment;
  }
}

export function paint(canvas, bitmap, maxWidth = Infinity) {
  const width = Math.min(bitmap.width, maxWidth);
  const height = Math.ceil((bitmap.height * width) / bitmap.width);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.classList.toggle("pixels", bitmap.width < PIXEL_ART_WIDTH);
  canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0, width, height);
  return canvas;
}

export class Stage {
  #canvas = h("canvas", { role: "img", "aria-label": "The environment", hidden: true });
  #values = h(".values");
  #cover = h(".cover", { hidden: true });
  // The largest size seen of each value, which scales its bar.
  #extents = new Map();

  element = h(".stage", this.#canvas, this.#values, this.#cover);

  show(moment, episode) {
    const { bitmap, values, step } = moment;
    this.#canvas.hidden = !bitmap;
    this.#values.hidden = Boolean(bitmap);
    if (bitmap) paint(this.#canvas, bitmap);
    else
      fill(
        this.#values,
        Object.entries(values).map(([name, column]) => this.#column(name, column)),
      );
    Object.assign(this.element.dataset, { episode, step });
  }

  /** Says why there is nothing to act on. With no arguments, uncovers the stage. */
  cover(...children) {
    this.#cover.hidden = !fill(this.#cover, children).hasChildNodes();
    if (this.#cover.hidden) return;
    delete this.element.dataset.episode;
    delete this.element.dataset.step;
  }

  #column(name, column) {
    const cell = (value, index) => {
      const key = `${name}/${index}`;
      const extent = Math.max(this.#extents.get(key) ?? 1, Math.abs(value));
      this.#extents.set(key, extent);
      const reach = (50 * value) / extent;
      const bar = h("i", { style: `left:${50 + Math.min(reach, 0)}%;width:${Math.abs(reach)}%` });
      const text = Number.isInteger(value) || Math.abs(value) >= 100 ? number(value) : fixed(value, 3);
      return h(".value", h("small", index), h("b", text), h(".bar", bar));
    };
    return h(
      "section",
      h("h3", name.replace(/^observations\//, "")),
      h(column.length > 24 ? ".cells.many" : ".cells", column.map(cell)),
    );
  }
}
