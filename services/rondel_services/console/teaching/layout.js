// What Drive and Label share: the frame, the round's progress, and what to say when there is nothing to do.

import { fill, h } from "../app/dom.js";
import { count, duration, fixed, number } from "../app/format.js";
import { kbd } from "../app/keys.js";
import { linkTo, teachingPage } from "../app/routes.js";
import { currentRound, doing, hasScores, isCollecting, isLive, lastEvaluated } from "../app/status.js";
import { card, meter } from "../app/widgets.js";
import { isDiscrete, keyMeanings, padAxes } from "./actions.js";

const MAX_HINTED_KEYS = 6;

/** A frame around `parts`, under a banner that says who has control and what to do next. Both take its tone. */
export function framed(...parts) {
  const banner = h(".banner", { role: "status" });
  const element = h(".screen", banner, parts);
  let before;
  return {
    element,
    say(tone, title, ...hint) {
      const now = [tone, title, ...hint.flat().map((part) => part.textContent ?? part)].join();
      if (now === before) return;
      before = now;
      element.dataset.tone = banner.dataset.tone = tone;
      banner.replaceChildren(h("strong", title), h("span", hint));
    },
  };
}

const touch = matchMedia("(pointer: coarse)");

/** How a hint names a key, or the button that does the same where there may be no keyboard. */
export const keyOr = (key, button) => (touch.matches ? `“${button}”` : kbd(key));

/** The keys that give an action, if they are few enough to list. */
export function controlsHint(controls) {
  const keys = touch.matches ? [] : [...keyMeanings(controls).keys()];
  if (keys.length > 0 && keys.length <= MAX_HINTED_KEYS) return keys.map(kbd);
  if (isDiscrete(controls)) return "an action";
  return padAxes(controls).length === 2 ? "the pad" : "a slider";
}

export const fact = (label, value) => h(".fact", h("span", label), h("b", value));

export function progressCard(feed) {
  const [body, title] = [h(".facts"), h("span")];
  feed.watch((status) => {
    const [round, latest] = [currentRound(status), lastEvaluated(status)];
    const of = (budget, text) => (budget == null ? "" : ` of ${text}`);
    title.textContent = `Round ${round?.index ?? 0}`;
    fill(
      body,
      fact("Labels saved", `${count(round?.labels ?? 0)} of ${count(status.labels_per_round)}`),
      meter((round?.labels ?? 0) / status.labels_per_round),
      status.closes_in != null && fact("Closes in", duration(status.closes_in)),
      hasScores(status)
        ? fact("Latest score", fixed(latest?.score))
        : fact("Latest return", number(latest?.return_mean)),
      fact("Labels in all", count(status.labels) + of(status.budget_labels, count(status.budget_labels))),
      fact(
        "Human time",
        duration(status.human_seconds) + of(status.budget_minutes, `${number(status.budget_minutes)} min`),
      ),
    );
  });
  return card(title, body);
}

/** What covers the stage while there is nothing for this person. `lull` explains that during a round. */
export function intermission(status, lull) {
  const latest = status.final ?? lastEvaluated(status);
  const result =
    latest && (latest.score != null ? `scores ${fixed(latest.score)}` : `returns ${number(latest.return_mean)}`);
  if (!isLive(status)) {
    const text = status.error ?? (result && `The learner ${result}.`);
    return [
      h("strong", doing(status)),
      text && h("p", text),
      h("a", { href: linkTo(status.id, "watch") }, "See the results →"),
    ];
  }
  if (status.state === "paused")
    return [h("strong", "The run is paused"), h("p", "This page carries on when it resumes.")];
  if (isCollecting(status) && !status.stopping) return [h("strong", lull[0]), h("p", lull[1])];
  const next =
    status.stopping || status.phase === "final" ? "The run is about to finish." : "This page carries on by itself.";
  return [h("strong", `${doing(status)}…`), meter(status.progress), h("p", next)];
}

/** Takes the person to Label when the run turns from demonstrations to queries, and to Watch when teaching is over. */
export function followTeaching(feed) {
  const place = (status) => (isLive(status) && status.phase !== "final" ? teachingPage(status) : "watch");
  const opened = place(feed.value);
  feed.watch((status) => place(status) !== opened && location.replace(linkTo(status.id, place(status))));
}

/** A way to the right page, for someone who has opened the other one. */
export function elsewhere(status, page) {
  if (!isLive(status) || teachingPage(status) === page) return null;
  const [title, link] =
    page === "drive"
      ? ["This round is labeled from a queue", "Go to Label →"]
      : ["This round is driven", "Go to Drive →"];
  return [h("strong", title), h("a", { href: linkTo(status.id, teachingPage(status)) }, link)];
}
