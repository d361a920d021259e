// The controls of an action space. They draw the learner's proposal against another action, and take pointers.

import { h } from "../app/dom.js";
import { capital } from "../app/format.js";
import { kbd } from "../app/keys.js";
import { fit, isDiscrete, neutral, padAxes, shareOf, showValue, valueAt } from "./actions.js";

const ROLES = ["proposal", "action"];

/** While a pointer is down on `element` it holds `gripAt(x, y)`, with both from 0 to 1 and y upward. */
function grippable(element, gripAt, hands) {
  if (!hands) return element;
  const source = (event) => `pointer ${event.pointerId}`;

  function hold(event) {
    const box = element.getBoundingClientRect();
    hands.hold(
      source(event),
      gripAt((event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height),
    );
  }

  element.classList.add("grippable");
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    event.preventDefault();
    element.setPointerCapture(event.pointerId);
    hold(event);
  });
  if (gripAt.length > 0) {
    element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && hold(event));
  }
  element.addEventListener("lostpointercapture", (event) => hands.release(source(event)));
  element.addEventListener("contextmenu", (event) => event.preventDefault());
  return element;
}

/** A button that holds a grip under a pointer, and taps it when it is pressed from the keyboard. */
function gripButton(selector, children, grip, hands) {
  function onclick(event) {
    if (event.detail > 0 || event.pointerType) return;
    hands.hold("button", grip());
    hands.release("button");
  }

  return grippable(h(selector, { type: "button", disabled: !hands, onclick }, children), grip, hands);
}

const keysOf = ({ keys }, hands) => hands && h("span.keys", keys.map(kbd));

function option(choice, hands) {
  const face = [h("span.grow", capital(choice.name)), h("span.suggested", "learner"), keysOf(choice, hands)];
  const element = gripButton("button.option", face, () => ({ 0: choice.value }), hands);
  const show = (shown) => ROLES.forEach((role) => element.classList.toggle(role, shown[role]?.[0] === choice.value));
  return { element, show };
}

/** One mark for each role. `place(style, action)` positions it. */
function marks(place) {
  const elements = ROLES.map((role) => h(`i.mark.${role}`, { hidden: true }));
  function show(shown) {
    ROLES.forEach((role, at) => {
      elements[at].hidden = !shown[role];
      if (shown[role]) place(elements[at].style, shown[role]);
    });
  }
  return { elements, show };
}

function slider(axis, index, hands) {
  const dots = marks((style, action) => (style.left = `${100 * shareOf(axis, action[index])}%`));
  const readouts = ROLES.map((role) => h(`span.readout.${role}`));
  const semantics = { role: "slider", "aria-label": axis.name, "aria-valuemin": axis.low, "aria-valuemax": axis.high };
  const centre = h("i.centre", { style: `left:${100 * shareOf(axis, axis.neutral)}%` });
  const track = h(".track", { ...semantics, tabindex: hands && 0, "data-axis": index }, centre, dots.elements);
  grippable(track, (x) => ({ [index]: valueAt(axis, x) }), hands);
  let value = axis.neutral;
  const stepper = (face, by) => {
    const element = gripButton("button", face, () => ({ [index]: fit(axis, value + by) }), hands);
    element.setAttribute("aria-label", `${by < 0 ? "Lower" : "Raise"} ${axis.name}`);
    return element;
  };
  const body = axis.whole && hands ? h(".row", stepper("−", -1), track, stepper("+", 1)) : track;
  return {
    element: h(
      ".axis",
      h("header", h("span", capital(axis.name)), keysOf(axis, hands), h("span.grow"), readouts),
      body,
    ),
    show(shown) {
      value = shown.action?.[index] ?? axis.neutral;
      track.setAttribute("aria-valuenow", value);
      dots.show(shown);
      ROLES.forEach((role, at) => (readouts[at].textContent = shown[role] ? showValue(axis, shown[role][index]) : ""));
    },
  };
}

function pad({ axes }, [across, up], hands) {
  const dots = marks((style, action) => {
    style.left = `${100 * shareOf(axes[across], action[across])}%`;
    style.top = `${100 - 100 * shareOf(axes[up], action[up])}%`;
  });
  const element = h(
    ".pad",
    h("small.across", `${axes[across].name} →`),
    h("small.up", `↑ ${axes[up].name}`),
    dots.elements,
  );
  grippable(element, (x, y) => ({ [across]: valueAt(axes[across], x), [up]: valueAt(axes[up], y) }), hands);
  return { element, show: dots.show };
}

/** `hands` has `hold(source, grip)` and `release(source)`. Without it the panel only shows. */
export function actionPanel(controls, hands) {
  const pair = padAxes(controls);
  const parts = isDiscrete(controls)
    ? controls.options.map((choice) => option(choice, hands))
    : controls.axes.map((axis, index) => slider(axis, index, hands));
  const idle = () => ({ ...neutral(controls) });
  const nothing = hands && !isDiscrete(controls) && gripButton("button", ["Do nothing", kbd("Space")], idle, hands);
  const list = h(
    ".controls",
    parts.map((part) => part.element),
    nothing,
  );
  const surface = pair.length === 2 && pad(controls, pair, hands);
  return {
    element: h(".panel", surface && surface.element, list),
    /** `shown` is `{proposal, action}`, and either can be null. */
    show: (shown) => [...parts, surface].forEach((part) => part && part.show(shown)),
  };
}

export const legend = (other) => h("span.legend", h("span.proposal", "Learner"), other);
