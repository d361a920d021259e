// Addresses, and which pages a person has for a run.

import { can, currentRound, isLive } from "./status.js";

export const TITLES = { watch: "Watch", drive: "Drive", label: "Label", episodes: "Episodes", people: "People" };

export function linkTo(run, page) {
  return run ? `#/runs/${encodeURIComponent(run)}${page ? `/${page}` : ""}` : "#/runs";
}

export function currentRoute() {
  const [, run, page] = location.hash.match(/^#\/runs\/([^/]+)(?:\/(\w+))?/) ?? [];
  try {
    return run ? { run: decodeURIComponent(run), page } : { page: "runs" };
  } catch {
    return { page: "runs" };
  }
}

export function pagesFor(status, me) {
  const teaches = status.mode !== "scripted" && can(me, "labeler");
  const hidden = { drive: !teaches, label: !teaches || status.mode !== "queue" };
  return Object.keys(TITLES).filter((page) => !hidden[page]);
}

/** A round whose β is 1, such as round 0, is driven in every mode. */
export function teachingPage(status) {
  return status.mode === "queue" && currentRound(status)?.beta < 1 ? "label" : "drive";
}

export function landing(status, me) {
  const page = teachingPage(status);
  return isLive(status) && pagesFor(status, me).includes(page) ? page : "watch";
}
