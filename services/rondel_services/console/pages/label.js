// Answer queued states, one after another.

import { getPatiently } from "../app/api.js";
import { announce, h } from "../app/dom.js";
import { clamp, count } from "../app/format.js";
import { bindKeys } from "../app/keys.js";
import { isCollecting } from "../app/status.js";
import { button, card } from "../app/widgets.js";
import { listenForActions } from "../teaching/action-keys.js";
import { describe, fit, helpLines, isDiscrete, neutral, sameAction, withGrips } from "../teaching/actions.js";
import { Desk } from "../teaching/desk.js";
import { Filmstrip } from "../teaching/filmstrip.js";
import { listenToGamepad } from "../teaching/gamepad.js";
import { elsewhere, followTeaching, framed, intermission, keyOr, progressCard } from "../teaching/layout.js";
import { unsentCount } from "../teaching/outbox.js";
import { actionPanel, legend } from "../teaching/panel.js";
import { Stage } from "../teaching/stage.js";

const NUDGES = 20;
const LULL = ["No query is waiting", "The next one appears here by itself."];

/** One press moves a continuous axis to the next of NUDGES even stops. */
function nudged(axis, value, direction) {
  if (axis.whole)
    return axis.keys.length === 1 && direction > 0 && value === axis.high ? axis.low : fit(axis, value + direction);
  const size = (axis.high - axis.low) / NUDGES || 1;
  return (
    axis.low + ((axis.high - axis.low) * clamp(Math.round((value - axis.low) / size) + direction, 0, NUDGES)) / NUDGES
  );
}

export async function labelPage({ feed, api, signal }) {
  const controls = await getPatiently(`${api}/controls`, signal);
  const discrete = isDiscrete(controls);
  const [stage, tally] = [new Stage(), h("span.muted.grow.figures")];
  const desk = new Desk(api, render, signal);
  let [query, draft] = [undefined, null];
  const film = new Filmstrip((moment) => {
    stage.show(moment, query.episode);
    render();
  }, signal);

  /** An answer is for the last moment, so one given while an earlier moment is shown only returns to it. */
  function answer(action) {
    if (!query) return desk.stir();
    if (film.back > 0) return film.goTo(0);
    desk.answer(action ?? draft ?? query.proposal);
  }

  function adjust(grip) {
    desk.stir();
    if (!query) return;
    if (discrete) return answer([grip[0]]);
    draft = withGrips(draft ?? query.proposal, grip);
    film.goTo(0);
  }

  function press(_code, { option, axis, direction }, repeated) {
    if (axis != null)
      return query && adjust({ [axis]: nudged(controls.axes[axis], (draft ?? query.proposal)[axis], direction) });
    if (!repeated) adjust(discrete ? { 0: option } : { ...neutral(controls) });
  }

  function reset() {
    draft = null;
    render();
  }

  const hands = { hold: (_source, grip) => adjust(grip), release() {}, confirm: () => answer() };
  const panel = actionPanel(controls, hands);
  const submit = button("Accept", hands.confirm, { key: "Enter", kind: "primary" });
  const revert = button("Reset", reset, { key: "Backspace" });
  const skip = button("Skip", () => desk.skip(), { key: "KeyX" });
  const undo = button("Undo", () => desk.undo(), { key: "KeyZ" });
  const screen = framed(stage.element, film.element, h(".toolbar", submit, !discrete && revert, skip, undo, tally));

  /** The banner's tone, title and hint. */
  function advice(changed) {
    const enter = keyOr("Enter", changed ? "Save label" : "Accept");
    const backspace = keyOr("Backspace", "Reset");
    if (!query) return ["idle", "Waiting", "Nothing is being recorded."];
    if (film.back > 0)
      return ["idle", "Looking back", "This is an earlier moment. ", enter, " returns to the state to label."];
    if (changed) return ["person", "Your action", enter, " saves it. ", backspace, " goes back to the learner's."];
    const proposed = `The learner says: ${describe(controls, query.proposal)}. Press `;
    const other = discrete ? "or pick another." : "or correct it.";
    return ["learner", "What should it do here?", proposed, enter, ` if so, ${other}`];
  }

  function cover() {
    if (query) return [];
    if (desk.resting && isCollecting(feed.value)) {
      return [h("strong", "Are you there?"), h("p", "Your queries went back to the queue. Press a key to carry on.")];
    }
    return elsewhere(feed.value, "label") ?? intermission(feed.value, LULL);
  }

  function render() {
    if (desk.current !== query) {
      [query, draft] = [desk.current, null];
      film.load(query?.moments ?? []);
      if (query) announce("query", { lease: query.lease, episode: query.episode, step: query.moments.at(-1).step });
    }
    const changed = draft != null && !sameAction(draft, query.proposal);
    const place = query ? `Episode ${query.episode} · step ${count(query.moments.at(-1).step)} · ` : "";
    screen.say(...advice(changed));
    stage.cover(cover());
    panel.show({ proposal: query?.proposal, action: discrete ? null : (draft ?? query?.proposal) });
    submit.firstChild.textContent = changed ? "Save label" : "Accept";
    submit.disabled = skip.disabled = !query;
    revert.disabled = !changed;
    undo.disabled = !desk.canUndo;
    tally.textContent = `${place}${count(desk.saved)} saved${unsentCount() ? `, ${unsentCount()} sending…` : ""}`;
  }

  listenForActions(controls, { press }, signal);
  listenToGamepad(controls, hands, signal);
  const keys = [
    ...helpLines(controls),
    {
      keys: ["Enter"],
      label: discrete ? "Accept the learner's action" : "Accept, or save your action",
      run: hands.confirm,
    },
    !discrete && { keys: ["Space"], label: "Set the controls to do nothing" },
    !discrete && { keys: ["Backspace"], label: "Back to the learner's action", run: reset },
    { keys: ["KeyX"], label: "Skip", run: () => desk.skip() },
    { keys: ["KeyZ"], label: "Undo your last label", run: () => desk.undo() },
    {
      keys: ["Minus", "Equal"],
      label: "Earlier, later moment",
      run: (later) => film.goTo(film.back + (later ? -1 : 1)),
      repeats: true,
    },
    { keys: ["KeyP"], label: "Play the moments before", run: () => film.play() },
  ];
  bindKeys("Labeling", keys, signal);
  followTeaching(feed);
  feed.watch(render);
  desk.stir();
  const action = card("Action", panel.element, legend(!discrete && h("span.action", "You")));
  return h(".workbench", screen.element, h("aside", action, progressCard(feed)));
}
