// How a run is going.

import { fill, h } from "../app/dom.js";
import { Feed } from "../app/feed.js";
import { ago, count, duration, fixed, number, percent, plural } from "../app/format.js";
import { linkTo, pagesFor, teachingPage, TITLES } from "../app/routes.js";
import { bestRound, currentRound, doing, hasScores, isLive, lastEvaluated } from "../app/status.js";
import { card, meter, stat, table } from "../app/widgets.js";
import { Chart } from "../charts/chart.js";
import { perRound, phases, recent } from "../charts/figures.js";
import { learningCard } from "../charts/learning.js";
import { labelersTable } from "./labelers.js";

const MAX_SAMPLES = 300;
// Labels arrive in batches, so a rate over one poll would mostly be zero.
const RATE_SAMPLES = 5;

const range = (low, high, format) => (low == null ? null : `${format(low)} to ${format(high)}`);

const labelRate = (round) => (round.seconds.collect > 0 ? round.labels / round.seconds.collect : null);

function stats(status) {
  const [round, best] = [currentRound(status), bestRound(status)];
  const result = status.final ?? lastEvaluated(status);
  const when = status.final ? "Final" : "Latest";
  const spent = (used, budget, text) => budget != null && [`of ${text}`, meter(used / budget)];
  const closes = status.closes_in != null ? `, closes in ${duration(status.closes_in)}` : "";
  const yardsticks = status.expert_return != null ? `expert ${number(status.expert_return)}, ` : "";
  return [
    hasScores(status) &&
      stat(`${when} score`, fixed(result?.score), range(result?.score_low, result?.score_high, fixed)),
    status.env === "none"
      ? stat("Held-out loss", number(round?.held_out_loss), `in training ${number(round?.loss)}`)
      : stat(`${when} return`, number(result?.return_mean), `${yardsticks}random ${number(status.random_return)}`),
    isLive(status)
      ? stat("Round", count(round?.index), [doing(status) + closes, meter(status.progress)])
      : stat("Rounds", count(status.rounds.length), best && `the best is round ${best.index}`),
    stat(
      "Labels",
      count(status.labels),
      spent(status.labels, status.budget_labels, count(status.budget_labels)) ||
        (isLive(status) && `${plural(status.waiting, "state")} waiting`),
    ),
    status.mode !== "scripted" && [
      stat(
        "Human time",
        duration(status.human_seconds),
        spent(status.human_seconds / 60, status.budget_minutes, `${number(status.budget_minutes)} min`) ||
          "no time limit",
      ),
      stat(
        "Return on effort",
        number(status.rounds.findLast((one) => one.return_on_effort != null)?.return_on_effort),
        "latest round",
      ),
    ],
  ];
}

function notices(status, me) {
  const page = teachingPage(status);
  const wanted = status.state === "waiting" && pagesFor(status, me).includes(page);
  return [
    status.error && h(".notice.error", { role: "alert" }, h("strong", "The run failed"), h("pre", status.error)),
    status.state === "interrupted" && h(".notice", "This run was interrupted. “rondel resume” carries it on."),
    status.incidents.length > 0 &&
      h(
        ".notice",
        h("strong", "Incidents"),
        h(
          "ul",
          status.incidents.map((text) => h("li", text)),
        ),
      ),
    wanted &&
      h(
        ".notice.call",
        "This round is waiting for people.",
        h("a", { href: linkTo(status.id, page) }, `Go to ${TITLES[page]} →`),
      ),
  ];
}

function roundsTable(people) {
  const column = (title, cell) => ({ title, cell, numeric: true });
  const columns = [
    { title: "Round", cell: (round) => [round.index, round.best && h("span.tag", "best")] },
    column("Labels", (round) => count(round.labels)),
    column("Return", (round) => number(round.return_mean)),
    column("95% interval", (round) => range(round.return_low, round.return_high, number) ?? "–"),
    column("Score", (round) => fixed(round.score)),
    column("Loss", (round) => number(round.loss)),
    column("Novel", (round) => percent(round.novel_fraction)),
    column("Labels/s", (round) => number(labelRate(round))),
    people
      ? column("Human time", (round) => duration(round.human_seconds))
      : column("β", (round) => number(round.beta)),
  ];
  return table(columns, { key: (round) => round.index, nothing: "The first round has not begun.", pure: true });
}

function workersTable() {
  const columns = [
    { title: "Worker", cell: (worker) => `Rollout ${worker.index}` },
    { title: "Steps", numeric: true, cell: (worker) => count(worker.steps) },
    { title: "Seen", numeric: true, cell: (worker) => ago(worker.seen_seconds_ago) },
  ];
  return table(columns, { key: (worker) => worker.index, nothing: "No worker has reported." });
}

/** Adds the present to the queue depths and label rates seen while this page is open. */
function sample(samples, { labels, waiting }) {
  const time = performance.now();
  const before = samples.at(-RATE_SAMPLES) ?? samples[0];
  const rate = before ? Math.max(0, (1000 * (labels - before.labels)) / (time - before.time)) : 0;
  samples.push({ time, labels, waiting, rate });
  if (samples.length > MAX_SAMPLES) samples.shift();
}

function smallCharts({ feed, signal }, people) {
  const samples = [];
  const live = isLive(feed.value);
  const byRound = (title, hint, value, y) => [title, hint, (status) => perRound(status, title, value, y)];
  const charts = [
    byRound("Loss", "at the end of training", (round) => round.loss),
    byRound("Novel states", "unlike round 0's", (round) => round.novel_fraction, {
      tickformat: ".0%",
      hoverformat: ".1%",
    }),
    ["Time per phase", "", phases],
    byRound("Throughput", "labels a second, by round", labelRate),
    live && ["Queue depth", "states waiting", () => recent(samples, "Waiting", "waiting")],
    live && ["Throughput now", "labels a second", () => recent(samples, "Labels a second", "rate")],
    people && byRound("Human time", "by round", (round) => round.human_seconds, { ticksuffix: " s" }),
    people && byRound("Return on effort", "by round", (round) => round.return_on_effort),
  ];
  feed.watch((status) => isLive(status) && sample(samples, status));
  return charts.filter(Boolean).map(([title, hint, describe]) => {
    const chart = new Chart("Nothing yet", signal);
    feed.watch((status) => chart.show(() => describe(status)));
    return card(title, chart.element, h("span.muted", hint));
  });
}

export async function watchPage(context) {
  const { me, feed, api, signal } = context;
  const activity = await Feed.open(`${api}/activity`, signal, 2000);
  const people = feed.value.mode !== "scripted";
  const [alerts, figures] = [h(".notices"), h(".stats")];
  const learning = learningCard(
    "Learning curve",
    feed.value.env === "none" ? "This run has no environment." : "The curve starts when a round has been evaluated.",
    signal,
  );
  const [rounds, workers, labelers] = [roundsTable(people), workersTable(), labelersTable()];
  const charts = smallCharts(context, people);

  feed.watch((status) => {
    fill(alerts, notices(status, me));
    fill(figures, stats(status));
    learning.show([status]);
    rounds.show(status.rounds.map((round) => ({ ...round, best: round.index === status.best_round })).reverse());
  });
  activity.watch((now) => {
    workers.show(now.workers);
    labelers.show(now.labelers);
  });
  return h(
    ".page",
    alerts,
    figures,
    learning.element,
    h(`.charts.of-${charts.length}`, charts),
    card("Rounds", rounds.element),
    h(".split", card("Labelers", labelers.element), card("Workers", workers.element)),
  );
}
