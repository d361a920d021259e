// Give demonstrations, watch the learner, and take over from it.

import { getPatiently } from "../app/api.js";
import { h } from "../app/dom.js";
import { count, number } from "../app/format.js";
import { bindKeys } from "../app/keys.js";
import { currentRound, isLive } from "../app/status.js";
import { button, card, segmented } from "../app/widgets.js";
import { listenForActions } from "../teaching/action-keys.js";
import { helpLines, isDiscrete } from "../teaching/actions.js";
import { listenToGamepad } from "../teaching/gamepad.js";
import {
  controlsHint,
  elsewhere,
  followTeaching,
  framed,
  intermission,
  keyOr,
  progressCard,
} from "../teaching/layout.js";
import { actionPanel, legend } from "../teaching/panel.js";
import { Pilot } from "../teaching/pilot.js";
import { Stage } from "../teaching/stage.js";

// The keys are not whole numbers, since an object would sort those first.
const SPEEDS = { "0.0": "Step", 0.25: "¼", 0.5: "½", 0.75: "¾", "1.0": "1×", 1.5: "1.5", "2.0": "2" };
const DEFAULT_SPEED = "0.75";
const SPEED_KEY = "rondel.speed";
const HAND_BACK = "Let the learner drive";

const UNCALLED = ["The learner is driving", "It calls you when it is unsure. Stay on this page."];
const UNSEATED = ["Waiting for an environment", "This page carries on as soon as one is ready."];

/** The banner's tone, title and hint. */
function advice({ state, frame, connection }, controls, stepping) {
  const control = controlsHint(controls);
  const enter = keyOr("Enter", HAND_BACK);
  const verb = stepping ? "Press " : "Hold ";
  if (state === "away") return ["idle", "Paused", "Nothing is recorded while you are away. Click here to carry on."];
  if (!frame) return ["idle", connection === "lost" ? "Disconnected" : "Waiting", "Nothing is being recorded."];
  if (frame.proposal == null) {
    if (state === "person" || state === "grace")
      return ["person", "You are driving", "Each step is recorded. Let go to pause."];
    const coast = isDiscrete(controls) ? [] : [", or ", keyOr("Space", "Do nothing"), " to do nothing"];
    return ["ask", "Show the learner how", verb, control, " to drive", ...coast, ". Time stops when you let go."];
  }
  const back =
    frame.called || stepping ? ["Press ", enter, " to hand back."] : ["Let go, or press ", enter, ", to hand back."];
  return {
    paused: [
      "idle",
      "Paused",
      "Press ",
      enter,
      " to watch the learner. ",
      verb,
      control,
      " to take over when it goes wrong.",
    ],
    asked: ["ask", "The learner needs help", verb, control, " to drive, then ", enter, " to hand back."],
    learner: [
      "learner",
      "The learner is driving",
      ...(stepping ? [enter, " takes a step. "] : []),
      verb,
      control,
      " to take over.",
    ],
    person: ["person", "You are driving", ...back],
    grace: ["person", "You are driving", ...back],
  }[state];
}

function coverFor({ frame, connection }, status) {
  if (frame) return [];
  if (connection === "closed")
    return [h("strong", "You were away"), h("p", "The environment was freed for others. Click to rejoin.")];
  if (connection === "lost" && isLive(status)) return [h("strong", "Connection lost"), h("p", "Reconnecting…")];
  const gated = status.mode === "gate" && currentRound(status)?.beta < 1;
  return elsewhere(status, "drive") ?? intermission(status, gated ? UNCALLED : UNSEATED);
}

export async function drivePage({ feed, api, signal }) {
  const controls = await getPatiently(`${api}/controls`, signal);
  const [stage, position] = [new Stage(), h("span.muted.grow.figures")];
  const stored = localStorage.getItem(SPEED_KEY);
  const speed = segmented("Speed", SPEEDS, Object.hasOwn(SPEEDS, stored) ? stored : DEFAULT_SPEED, (value) => {
    localStorage.setItem(SPEED_KEY, value);
    pilot.speed = Number(value);
  });
  const draw = (moment) => stage.show(moment, moment.episode);
  const pilot = new Pilot(api, controls, Number(speed.value), { draw, changed: render }, signal);
  const hands = {
    hold: (source, grip) => pilot.hold(source, { grip }),
    release: (source) => pilot.release(source),
    confirm: () => pilot.handBack(),
  };
  const panel = actionPanel(controls, hands);
  const hand = button(HAND_BACK, hands.confirm, { key: "Enter", kind: "primary" });
  const pause = button("Pause", () => pilot.stop(), { key: "KeyP" });
  const screen = framed(
    stage.element,
    h(".toolbar", hand, pause, position, h("span.muted.roomy", "Speed"), speed.element),
  );

  function render() {
    const { state, frame, action } = pilot;
    const stepping = Number(speed.value) === 0;
    screen.say(...advice(pilot, controls, stepping));
    screen.element.dataset.state = state;
    stage.cover(coverFor(pilot, feed.value));
    panel.show({ proposal: frame?.proposal, action });
    hand.disabled = frame?.proposal == null || (state === "learner" && !stepping);
    pause.disabled = !frame || !["learner", "person", "grace"].includes(state);
    position.textContent = frame
      ? `Episode ${frame.episode} · step ${count(frame.step)} · return ${number(frame.episode_return)}`
      : "";
  }

  const press = (code, meaning, repeated) => repeated || pilot.hold(code, meaning);
  listenForActions(controls, { press, lift: hands.release }, signal);
  listenToGamepad(controls, hands, signal);
  const keys = [
    ...helpLines(controls),
    !isDiscrete(controls) && { keys: ["Space"], label: "Do nothing, on purpose" },
    { keys: ["Enter"], label: HAND_BACK, run: hands.confirm },
    { keys: ["KeyP"], label: "Pause or carry on", run: () => pilot.toggle() },
    { keys: ["Escape"], label: "Pause", run: () => pilot.stop() },
    { keys: ["Minus", "Equal"], label: "Slower, faster", run: (faster) => speed.move(faster ? 1 : -1) },
  ];
  bindKeys("Driving", keys, signal);
  followTeaching(feed);
  feed.watch(render);
  pilot.start();
  return h(
    ".workbench",
    screen.element,
    h("aside", card("Action", panel.element, legend(h("span.action", "You"))), progressCard(feed)),
  );
}
