// The learning-curve card, for one run or several.

import { h } from "../app/dom.js";
import { bindKeys } from "../app/keys.js";
import { hasScores } from "../app/status.js";
import { card, segmented } from "../app/widgets.js";
import { Chart } from "./chart.js";
import { ABSCISSAS, learning, MEASURES } from "./figures.js";

export function learningCard(title, nothing, signal, options) {
  const chart = new Chart(nothing, signal);
  const measure = segmented("Measure", MEASURES, "score", draw);
  const by = segmented("Horizontal axis", ABSCISSAS, "round", draw);
  let runs = [];

  function draw() {
    const scored = runs.every(hasScores);
    measure.element.hidden = !scored;
    note.textContent = `${scored ? "" : "Return, "}mean and 95% interval`;
    chart.show(() => learning(runs, scored ? measure.value : "return", by.value, options));
  }

  const keys = [
    { keys: ["KeyS"], label: "Score or return", run: measure.cycle },
    { keys: ["KeyB"], label: "By round or by labels", run: by.cycle },
  ];
  bindKeys("Chart", keys, signal);
  const note = h("span.muted.grow");
  const element = card(title, chart.element, [note, measure.element, by.element]);
  element.classList.add("tall");
  return {
    element,
    show(shown) {
      runs = shown;
      draw();
    },
  };
}
