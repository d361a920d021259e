// Dialogs and passing messages.

import { ApiError } from "./api.js";
import { h } from "./dom.js";

const TOAST_MS = { note: 4000, error: 10_000 };

/** Resolves to whether the person chose `confirm`. */
export function openDialog(title, body, { confirm, cancel = "Cancel", danger = false, wide = false } = {}) {
  const buttons = h(
    "footer",
    h("button", { type: "button", onclick: () => dialog.close() }, cancel),
    confirm && h(danger ? "button.danger" : "button.primary", { value: "yes" }, confirm),
  );
  const form = h("form", { method: "dialog" }, h("h2", title), body, buttons);
  const dialog = h(wide ? "dialog.wide" : "dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  (dialog.querySelector("input") ?? buttons.lastChild).focus({ preventScroll: true });
  document.dispatchEvent(new Event("dialogchange"));
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      document.dispatchEvent(new Event("dialogchange"));
      resolve(dialog.returnValue === "yes");
    });
  });
}

export function toast(text, kind = "note") {
  const shelf = document.getElementById("toasts");
  if (shelf.lastChild?.textContent === text) shelf.lastChild.remove();
  const element = h(`.toast.${kind}`, { onclick: () => element.remove() }, text);
  shelf.append(element);
  setTimeout(() => element.remove(), TOAST_MS[kind]);
}

/** Runs something that the person asked for, and shows the service's reason if it refuses. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    if (error instanceof ApiError) toast(error.message, "error");
    else if (error.name !== "AbortError") throw error;
  }
}
