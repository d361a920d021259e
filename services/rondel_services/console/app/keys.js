// Keyboard shortcuts, and the help that lists them. A key is a KeyboardEvent.code, or "Shift+" and one.

import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";

const NAMES = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  Backspace: "⌫",
  Minus: "−",
  Equal: "=",
  Comma: ",",
  Period: ".",
  BracketLeft: "[",
  BracketRight: "]",
};

const groups = new Set();

const keyName = (key) =>
  key.replace("Shift+", "⇧").replace(/\w+$/, (code) => NAMES[code] ?? code.replace(/^(Key|Digit)/, ""));

export const kbd = (key) => h("kbd", { "aria-hidden": "true" }, keyName(key));

/**
 * Binds `{keys, label, run, repeats}` entries until `signal` aborts. `run` gets the index of the key that was pressed.
 * An entry without `run` is only listed in the help.
 */
export function bindKeys(title, bindings, signal) {
  if (signal.aborted) return;
  const group = { title, bindings: bindings.filter(Boolean) };
  groups.add(group);
  signal.addEventListener("abort", () => groups.delete(group));
}

/** The key of an event, or null if it is meant for the browser, a dialog or the focused element. */
export function keyOf(event) {
  const on = (selector) => event.target.matches?.(selector);
  const code = event.code === "NumpadEnter" ? "Enter" : event.code;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return null;
  if (document.querySelector("dialog[open]") || on("input:not([type=checkbox], [type=range]), textarea, select"))
    return null;
  if (["Enter", "Space"].includes(code) && on("button, a, [type=checkbox]")) return null;
  return event.shiftKey ? `Shift+${code}` : code;
}

export function showHelp() {
  const line = ({ keys, label }) =>
    h(
      ".shortcut",
      h("span", label),
      h(
        "span",
        keys.map((key) => h("kbd", keyName(key))),
      ),
    );
  const section = ({ title, bindings }) => bindings.length > 0 && h("section", h("h3", title), bindings.map(line));
  const note = h("p.muted", "Tab reaches every button, link and slider. Esc closes this.");
  openDialog("Keyboard", [h(".help", [...groups].map(section)), note], { cancel: "Close", wide: true });
}

function dispatch(event) {
  const key = keyOf(event);
  if (!key) return;
  if (event.key === "?") return showHelp();
  const binding = [...groups].flatMap((group) => group.bindings).find(({ keys, run }) => run && keys.includes(key));
  if (!binding) return;
  event.preventDefault();
  if (!event.repeat || binding.repeats) binding.run(binding.keys.indexOf(key));
}

export function installKeys() {
  addEventListener("keydown", dispatch);
  // A button that kept the focus after a click would take Space and Enter from the page.
  addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur(), { capture: true });
}
