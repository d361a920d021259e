// The small parts that pages share.

import { fill, h } from "./dom.js";
import { clamp } from "./format.js";
import { kbd } from "./keys.js";
import { doing } from "./status.js";

export const card = (title, body, extra) => h("section.card", h("header", h("h2", title), extra), body);

export const empty = (title, text) => h(".empty", h("strong", title), text && h("p", text));

export const stat = (label, value, note) => h(".stat", h("span", label), h("strong", value), note && h("small", note));

export const pill = (status) => h(`span.pill.${status.state}`, doing(status));

export const button = (label, onclick, { key, kind } = {}) =>
  h(kind ? `button.${kind}` : "button", { type: "button", onclick }, h("span", label), key && kbd(key));

export function meter(share) {
  const percent = Math.round(100 * clamp(share, 0, 1));
  return h(".meter", { role: "progressbar", "aria-valuenow": percent }, h("i", { style: `width:${percent}%` }));
}

/** One choice of a few. `choices` maps values to labels. */
export function segmented(name, choices, initial, onchange) {
  const values = Object.keys(choices);
  const buttons = values.map((value) => button(choices[value], () => control.set(value)));
  const mark = () => buttons.forEach((one, at) => one.setAttribute("aria-pressed", values[at] === control.value));
  const control = {
    element: h(".segmented", { role: "group", "aria-label": name }, buttons),
    value: initial,
    set(value) {
      control.value = value;
      mark();
      onchange(value);
    },
    move: (by) => control.set(values[clamp(values.indexOf(control.value) + by, 0, values.length - 1)]),
    cycle: () => control.set(values[(values.indexOf(control.value) + 1) % values.length]),
  };
  mark();
  return control;
}

/**
 * A table that is updated cell by cell. A column is `{title, cell(row), numeric}`; `key(row)` names a row.
 * If the cells are `pure`, which is to depend on their row alone, a row that has not changed is skipped.
 */
export function table(columns, { key, nothing, pure = false }) {
  const kind = (tag, column) => (column.numeric ? `${tag}.numeric` : tag);
  const body = h("tbody");
  const note = h("p.nothing", nothing);
  const head = h(
    "thead",
    h(
      "tr",
      columns.map((column) => h(kind("th", column), column.title)),
    ),
  );
  let lines = new Map();
  const drawn = new WeakMap();
  return {
    element: h(".table", h("table", head, body), note),
    show(rows) {
      const before = lines;
      lines = new Map(rows.map((row) => [key(row), before.get(key(row)) ?? h("tr")]));
      for (const [name, line] of before) if (!lines.has(name)) line.remove();
      let next = body.firstChild;
      for (const row of rows) {
        const [line, text] = [lines.get(key(row)), pure && JSON.stringify(row)];
        if (!pure || drawn.get(line) !== text) {
          fill(
            line,
            columns.map((column) => h(kind("td", column), column.cell(row))),
          );
          drawn.set(line, text);
        }
        if (line === next) next = line.nextSibling;
        else body.insertBefore(line, next);
      }
      note.hidden = rows.length > 0;
      head.hidden = rows.length === 0;
    },
  };
}
