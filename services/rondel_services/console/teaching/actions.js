// Actions, and how `Controls` maps keys and directions to them.
//
// A "grip" is the part of an action that one finger, key or stick sets: `{index: value}`. An option is `{0: value}`.

import { capital, clamp, count, fixed, number } from "../app/format.js";

export const isDiscrete = (controls) => controls.options.length > 0;

export const neutral = (controls) => controls.axes.map((axis) => axis.neutral);

export const sameAction = (a, b) => a.every((value, index) => value === b[index]);

export const withGrips = (action, ...grips) => Object.assign([...action], ...grips);

export const fit = (axis, value) => clamp(axis.whole ? Math.round(value) : value, axis.low, axis.high);

/** Where a value lies on its axis, from 0 to 1, and back. */
export const shareOf = (axis, value) => clamp((value - axis.low) / (axis.high - axis.low || 1), 0, 1);
export const valueAt = (axis, share) => fit(axis, axis.low + share * (axis.high - axis.low));

export const endOf = (axis, direction) => (direction < 0 ? axis.low : axis.high);

export function showValue(axis, value) {
  if (axis.whole) return count(value);
  return axis.high - axis.low < 20 && axis.high - axis.low > 0.2 ? fixed(value) : number(value);
}

export function describe(controls, action) {
  if (isDiscrete(controls))
    return capital(controls.options.find(({ value }) => value === action[0])?.name ?? `${action[0]}`);
  const shown = controls.axes.slice(0, 4).map((axis, index) => `${axis.name} ${showValue(axis, action[index])}`);
  return shown.join(", ") + (controls.axes.length > 4 ? ", …" : "");
}

/** Maps each bound key to `{option}` or `{axis, direction}`. */
export function keyMeanings({ options, axes }) {
  const ofOption = ({ keys, value }) => keys.map((key) => [key, { option: value }]);
  const ofAxis = ({ keys }, axis) => keys.map((key, at) => [key, { axis, direction: at === keys.length - 1 ? 1 : -1 }]);
  return new Map([...options.flatMap(ofOption), ...axes.flatMap(ofAxis)]);
}

/** The axes that lie across and up the pad and the left stick, by index. They follow the keys' directions. */
export function padAxes({ axes }) {
  const pair = axes.flatMap((axis, index) => (axis.whole ? [] : [index])).slice(0, 2);
  const upright = (index) => axes[index].keys.some((key) => ["ArrowUp", "KeyW"].includes(key));
  return pair.length === 2 && upright(pair[0]) && !upright(pair[1]) ? pair.reverse() : pair;
}

export function helpLines(controls) {
  const lines = [...controls.options, ...controls.axes].filter(({ keys }) => keys.length > 0);
  const sliders = { keys: ["Comma", "Period"], label: "Lower, raise the slider that has the focus" };
  return [...lines.map(({ keys, name }) => ({ keys, label: capital(name) })), !isDiscrete(controls) && sliders];
}
