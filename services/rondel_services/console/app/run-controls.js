// Pause, resume, close a round and stop.

import { post } from "./api.js";
import { attempt, openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { bindKeys } from "./keys.js";
import { isCollecting, isLive } from "./status.js";
import { button } from "./widgets.js";

export function runControls({ feed, api, signal }) {
  const send = (command) =>
    attempt(async () => {
      await post(`${api}/control`, { command });
      await feed.refresh();
    });

  async function confirmStop() {
    const text = h("p", "The learner is trained on the labels given so far, and then the run finishes.");
    if (await openDialog("Stop this run?", text, { confirm: "Stop run", danger: true })) await send("stop");
  }

  const pause = button("Pause run", () => send(feed.value.state === "paused" ? "resume" : "pause"), {
    key: "Shift+KeyP",
  });
  const close = button("Close round", () => send("close_round"), { key: "Shift+KeyC" });
  const stop = button("Stop", confirmStop, { key: "Shift+KeyX" });
  const element = h(".actions", pause, close, stop);

  feed.watch((status) => {
    element.hidden = !isLive(status);
    pause.firstChild.textContent = status.state === "paused" ? "Resume run" : "Pause run";
    pause.disabled = stop.disabled = !isLive(status) || status.stopping;
    close.disabled = !isCollecting(status) || status.stopping;
  });
  const keys = [
    { keys: ["Shift+KeyP"], label: "Pause or resume the run", run: () => pause.click() },
    { keys: ["Shift+KeyC"], label: "Close the round now", run: () => close.click() },
    { keys: ["Shift+KeyX"], label: "Stop the run", run: () => stop.click() },
  ];
  bindKeys("The run", keys, signal);
  return element;
}
