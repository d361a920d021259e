// Pick a round and an episode to replay.

import { get, getPatiently } from "../app/api.js";
import { attempt } from "../app/dialogs.js";
import { fill, h } from "../app/dom.js";
import { clamp, count, number, percent, plural } from "../app/format.js";
import { bindKeys } from "../app/keys.js";
import { currentRound, isLive } from "../app/status.js";
import { card, empty } from "../app/widgets.js";
import { player } from "./player.js";

const MAX_LISTED = 500;
const REFRESH_POLLS = 3;

export async function episodesPage(context) {
  const { feed, api, signal } = context;
  const rounds = h("select", { "aria-label": "Round", onchange: () => openRound(Number(rounds.value)) });
  const [list, view] = [h(".episode-list"), h(".workbench")];
  let round = feed.value.rounds.findLast((one) => one.labels > 0)?.index ?? 0;
  let [episodes, chosen, controls] = [[], null, null];
  let playing = new AbortController();
  signal.addEventListener("abort", () => playing.abort());

  function entry(summary) {
    const { episode, steps, reward, taken_over: takenOver, ended } = summary;
    const expert = feed.value.mode === "scripted" ? "expert" : "person";
    const details = [plural(steps, "step"), takenOver > 0 && `${percent(takenOver / steps)} ${expert}`, ended];
    return h(
      "button",
      { "aria-current": episode === chosen && "true", onclick: () => open(summary) },
      h("b", `Episode ${episode}`),
      h("span", { title: "Reward in this round" }, number(reward)),
      h("small", details.filter(Boolean).join(" · ")),
    );
  }

  const drawList = () =>
    fill(list, episodes.map(entry), episodes.length >= MAX_LISTED && h("p.nothing", `The first ${count(MAX_LISTED)}`));

  function open(summary) {
    playing.abort();
    const mine = (playing = new AbortController()).signal;
    chosen = summary?.episode;
    drawList();
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    if (!summary)
      return view.replaceChildren(
        empty("No episodes in this round yet", "They appear here as their steps are stored."),
      );
    return attempt(async () => {
      controls ??= await getPatiently(`${api}/controls`, mine);
      const parts = await player(context, controls, summary, mine);
      if (!mine.aborted) view.replaceChildren(...parts);
    });
  }

  async function load() {
    const asked = round;
    const found = await get(`${api}/episodes?round=${asked}`, signal);
    if (asked !== round) return;
    episodes = found;
    if (chosen == null) open(episodes[0]);
    else drawList();
  }

  function openRound(index) {
    round = clamp(index, 0, currentRound(feed.value)?.index ?? 0);
    rounds.value = round;
    rounds.blur();
    chosen = null;
    attempt(load);
  }

  function move(down) {
    const next = episodes[episodes.findIndex(({ episode }) => episode === chosen) + (down ? 1 : -1)];
    if (next) open(next);
  }

  const keys = [
    { keys: ["ArrowUp", "ArrowDown"], label: "Previous, next episode", run: move },
    { keys: ["Minus", "Equal"], label: "Previous, next round", run: (later) => openRound(round + (later ? 1 : -1)) },
  ];
  bindKeys("Episodes", keys, signal);
  let polls = 0;
  feed.watch((status) => {
    fill(
      rounds,
      status.rounds.map(({ index }) => h("option", { value: index }, `Round ${index}`)),
    );
    rounds.value = round;
    const growing = isLive(status) && round === currentRound(status)?.index;
    // A failure here is a lost connection, which has its banner.
    if (growing && ++polls % REFRESH_POLLS === 0) load().catch(() => {});
  });
  openRound(round);
  return h(".replay", card("Episodes", list, rounds), view);
}
