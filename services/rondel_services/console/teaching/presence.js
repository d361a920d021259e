// Whether the person is looking at the page.

export const isPresent = () => document.hasFocus() && !document.hidden && !document.querySelector("dialog[open]");

/** Calls `listener(present)` whenever that may have changed. */
export function watchPresence(listener, signal) {
  const tell = () => listener(isPresent());
  addEventListener("blur", () => listener(false), { signal });
  addEventListener("focus", tell, { signal });
  document.addEventListener("visibilitychange", tell, { signal });
  document.addEventListener("dialogchange", tell, { signal });
}
