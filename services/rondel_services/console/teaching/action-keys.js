// The keys that give an action. They are taken before any shortcut sees them.

import { keyOf } from "../app/keys.js";
import { isDiscrete, keyMeanings } from "./actions.js";

const SLIDER_KEYS = { Comma: -1, ArrowLeft: -1, ArrowDown: -1, Period: 1, ArrowRight: 1, ArrowUp: 1 };

/**
 * Calls `press(code, meaning, repeated)` and `lift(code)`. A meaning is `{option}`, `{axis, direction}`,
 * or `{}` for the deliberate do-nothing.
 */
export function listenForActions(controls, { press, lift }, signal) {
  const meanings = keyMeanings(controls);
  if (!isDiscrete(controls)) meanings.set("Space", {});

  function onSlider(key, { dataset }) {
    return dataset?.axis && SLIDER_KEYS[key] ? { axis: Number(dataset.axis), direction: SLIDER_KEYS[key] } : null;
  }

  function down(event) {
    const key = keyOf(event);
    const meaning = meanings.get(key) ?? onSlider(key, event.target);
    if (!meaning) return;
    event.preventDefault();
    press(key, meaning, event.repeat);
  }

  addEventListener("keydown", down, { capture: true, signal });
  if (lift) addEventListener("keyup", (event) => lift(event.code), { capture: true, signal });
}
