// Every run, and a comparison of those that are ticked.

import { h } from "../app/dom.js";
import { count, fixed, number } from "../app/format.js";
import { bindKeys } from "../app/keys.js";
import { linkTo } from "../app/routes.js";
import { bestRound, shortName } from "../app/status.js";
import { card, pill, table } from "../app/widgets.js";
import { learningCard } from "../charts/learning.js";

const TAUGHT_BY = { takeover: "People, by takeover", gate: "People, when called", queue: "People, from a queue" };

// Kept while the person looks at a run and comes back.
const compared = new Set();

export function runsPage({ feed, signal }) {
  const comparison = learningCard("Comparison", "Tick runs to compare them on one chart.", signal, { named: true });
  const compare = () => comparison.show(feed.value.filter((run) => compared.has(run.id)));

  function tick(run) {
    const box = h("input", { type: "checkbox", "aria-label": `Compare ${run.name}` });
    box.checked = compared.has(run.id);
    box.addEventListener("change", () => {
      if (!compared.delete(run.id)) compared.add(run.id);
      compare();
    });
    return box;
  }

  const list = table(
    [
      { title: "", cell: tick },
      { title: "Run", cell: (run) => h("a.name", { href: linkTo(run.id) }, run.name) },
      { title: "State", cell: pill },
      { title: "Environment", cell: (run) => h("span", { title: run.env }, shortName(run.env)) },
      { title: "Expert", cell: (run) => TAUGHT_BY[run.mode] ?? h("span", { title: run.expert }, "Scripted") },
      { title: "Rounds", numeric: true, cell: (run) => count(run.rounds.length) },
      { title: "Labels", numeric: true, cell: (run) => count(run.labels) },
      { title: "Best return", numeric: true, cell: (run) => number(bestRound(run)?.return_mean) },
      { title: "Best score", numeric: true, cell: (run) => fixed(bestRound(run)?.score) },
    ],
    { key: (run) => run.id, nothing: "No runs yet. Start one with “rondel run racetrack”." },
  );

  function move(by) {
    const links = [...list.element.querySelectorAll("a.name")];
    const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
    links.at(at < 0 ? 0 : (at + by) % links.length)?.focus();
  }

  const keys = [
    { keys: ["ArrowUp", "ArrowDown"], label: "Previous, next run", run: (down) => move(down ? 1 : -1), repeats: true },
    { keys: ["Enter"], label: "Open it" },
    {
      keys: ["KeyX"],
      label: "Compare it",
      run: () => document.activeElement.closest("tr")?.querySelector("input").click(),
    },
  ];
  bindKeys("Runs", keys, signal);
  feed.watch((runs) => {
    list.show(runs);
    compare();
  });
  return h(".page", card("Runs", list.element), comparison.element);
}
