// Who has labeled a run, how fast, and how well they agree.

import { h } from "../app/dom.js";
import { ago, count, duration, number, percent } from "../app/format.js";
import { table } from "../app/widgets.js";

/** `action(labeler)`, if given, fills a last column. */
export function labelersTable(action) {
  const agreement = (one) => [
    percent(one.agreement),
    one.compared > 0 && h("span.muted", ` of ${count(one.compared)}`),
  ];
  const columns = [
    { title: "Name", cell: (one) => h("span.name", one.name) },
    { title: "Labels", numeric: true, cell: (one) => count(one.labels) },
    { title: "Unused", numeric: true, cell: (one) => count(one.unused) },
    { title: "Time", numeric: true, cell: (one) => duration(one.seconds || null) },
    { title: "Labels/min", numeric: true, cell: (one) => number(one.labels_per_minute) },
    { title: "Agreement", numeric: true, cell: agreement },
    { title: "Seen", numeric: true, cell: (one) => ago(one.seen_seconds_ago) },
    action && { title: "", numeric: true, cell: action },
  ];
  return table(columns.filter(Boolean), { key: (one) => one.name, nothing: "Nobody has given a label yet." });
}
