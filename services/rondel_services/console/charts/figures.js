// What each chart shows, as descriptions for `Chart.show`.

import { colour } from "../app/theme.js";
import { plain } from "./chart.js";

export const MEASURES = { score: "Score", return: "Return" };
export const ABSCISSAS = { round: "By round", labels: "By labels" };
const SERIES = 8;
// Past this, marks for each round would run together, and each is an element that the browser must draw.
const MOST_MARKED = 60;

const seriesTone = (index) => `series-${index % SERIES}`;

const title = (text) => ({ text, standoff: 6 });

/** Rounds are whole numbers, also when there are only one or two. */
function roundAxis(last) {
  const ticks = last < 8 ? { dtick: 1 } : {};
  return { title: title("Round"), autorangeoptions: { include: [0, Math.max(last, 1)] }, ...ticks };
}

function line(name, x, y, tone, extra) {
  const style = { line: { color: colour(tone), width: 2 }, marker: { size: 5 }, cliponaxis: false };
  return { name: plain(name), x, y, mode: x.length > MOST_MARKED ? "lines" : "lines+markers", ...style, ...extra };
}

function curve(status, tone, measure, by, name) {
  const mean = measure === "score" ? "score" : "return_mean";
  const rounds = status.rounds.filter((round) => round[mean] != null);
  const x = rounds.map((round) => (by === "round" ? round.index : round.total_labels));
  const [low, high] = ["low", "high"].map((end) => rounds.map((round) => round[`${measure}_${end}`] ?? round[mean]));
  const band = {
    x: [...x, ...x.toReversed()],
    y: [...high, ...low.toReversed()],
    mode: "lines",
    fill: "toself",
    fillcolor: colour(tone),
    opacity: 0.16,
    line: { width: 0 },
    hoverinfo: "skip",
    showlegend: false,
    legendgroup: status.id,
  };
  const interval = {
    customdata: low.map((value, at) => [value, high[at]]),
    hovertemplate: "%{y:.3~r} (%{customdata[0]:.3~r} to %{customdata[1]:.3~r})",
    legendgroup: status.id,
  };
  return [
    band,
    line(
      name,
      x,
      rounds.map((round) => round[mean]),
      tone,
      interval,
    ),
  ];
}

/** Returns of different environments have no common yardstick. */
function yardsticks(runs, measure) {
  const shared = (key) => (runs.every((run) => run.env === runs[0].env) ? runs[0]?.[key] : null);
  return [
    { name: "expert", tone: "expert", value: measure === "score" ? 1 : shared("expert_return") },
    { name: "random", tone: "muted", value: measure === "score" ? 0 : shared("random_return") },
  ];
}

/** Learning curves with their 95% intervals. */
export function learning(runs, measure, by, { named = false } = {}) {
  const last = Math.max(0, ...runs.map((run) => run.rounds.length - 1));
  return {
    traces: runs.flatMap((run, at) => curve(run, seriesTone(at), measure, by, named ? run.name : "Learner")),
    x: by === "round" ? roundAxis(last) : { title: title("Labels"), rangemode: "tozero" },
    levels: yardsticks(runs, measure),
    legend: named,
  };
}

export function perRound(status, name, value, y) {
  const x = status.rounds.map((round) => round.index);
  const traces = [line(name, x, status.rounds.map(value), "learner")];
  return { traces, x: roundAxis(x.length - 1), y: { rangemode: "tozero", ...y } };
}

export function phases(status) {
  const x = status.rounds.map((round) => round.index);
  const shape = (fillcolor) =>
    x.length > MOST_MARKED
      ? { stackgroup: "phases", mode: "none", fillcolor }
      : { type: "bar", marker: { color: fillcolor } };
  const traces = ["collect", "train", "evaluate"].map((phase, at) => ({
    name: phase,
    x,
    y: status.rounds.map((round) => round.seconds[phase] || null),
    ...shape(colour(seriesTone(at))),
  }));
  return {
    traces,
    x: roundAxis(x.length - 1),
    y: { ticksuffix: " s" },
    barmode: "stack",
    bargap: 0.4,
    legend: true,
  };
}

/** `samples` are `{time, ...}` with times in milliseconds, oldest first. */
export function recent(samples, name, key) {
  const x = samples.map(({ time }) => Math.round((time - samples.at(-1).time) / 1000));
  const y = samples.map((sample) => sample[key]);
  return {
    traces: [line(name, x, y, "learner", { mode: "lines", fill: "tozeroy", fillcolor: `${colour("learner")}22` })],
    x: { title: title("Seconds from now"), range: [Math.min(x[0] ?? 0, -30), 0] },
    y: { range: [0, 1.1 * Math.max(1, ...y)] },
  };
}
