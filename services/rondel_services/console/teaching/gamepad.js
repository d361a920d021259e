// A gamepad, as one more thing that holds a grip.

import { repeat } from "../app/dom.js";
import { endOf, isDiscrete, keyMeanings, padAxes } from "./actions.js";

const POLL_MS = 16;
const DEAD_ZONE = 0.15;
// Button numbers of the standard layout.
const START = 9;
const ACTION_BUTTONS = 8;
const D_PAD = { ArrowUp: 12, ArrowDown: 13, ArrowLeft: 14, ArrowRight: 15 };

/** Right and up are positive. On other layouts the later axes can be triggers, which rest off centre. */
function sticks(pad) {
  const live = (value) => (Math.sign(value) * Math.max(Math.abs(value) - DEAD_ZONE, 0)) / (1 - DEAD_ZONE);
  return pad.axes.slice(0, pad.mapping === "standard" ? 4 : 2).map((value, index) => live(index % 2 ? -value : value));
}

const pressed = (pad, index) => pad.buttons[index]?.pressed ?? false;

function optionGrip(controls, pad) {
  const [x, y] = sticks(pad);
  const pushed = { ArrowUp: y, ArrowDown: -y, ArrowLeft: -x, ArrowRight: x };
  const arrow = Object.keys(D_PAD).find((key) => pressed(pad, D_PAD[key]) || pushed[key] > 0.5);
  const byButton = controls.options.slice(0, ACTION_BUTTONS).find((_, index) => pressed(pad, index));
  const value = keyMeanings(controls).get(arrow)?.option ?? byButton?.value;
  return value == null ? {} : { 0: value };
}

function axesGrip(controls, pad) {
  const { axes } = controls;
  const indices = (whole) => [...axes.keys()].filter((index) => axes[index].whole === whole);
  const continuous = [...padAxes(controls), ...indices(false).slice(2)];
  const grip = {};
  sticks(pad).forEach((push, at) => {
    const axis = axes[continuous[at]];
    if (axis && push) grip[continuous[at]] = axis.neutral + Math.abs(push) * (endOf(axis, push) - axis.neutral);
  });
  indices(true)
    .slice(0, ACTION_BUTTONS)
    .forEach((index, at) => {
      if (pressed(pad, at)) grip[index] = axes[index].high;
    });
  return grip;
}

/** Calls `hold("gamepad", grip)` when the grip changes, `release("gamepad")` at rest, and `confirm()` on Start. */
export function listenToGamepad(controls, { hold, release, confirm }, signal) {
  let [before, starting] = ["{}", false];

  function poll() {
    const pad = [...(navigator.getGamepads?.() ?? [])].find(Boolean);
    const grip = pad ? (isDiscrete(controls) ? optionGrip : axesGrip)(controls, pad) : {};
    const now = JSON.stringify(grip);
    if (now !== before) (now === "{}" ? release : hold)("gamepad", grip);
    before = now;
    const start = Boolean(pad) && pressed(pad, START);
    if (start && !starting) confirm();
    starting = start;
  }

  repeat(poll, POLL_MS, signal);
}
