// Calls to the service. Every call also tells the "connection lost" banner what it found.

import { session } from "./session.js";

const RETRY_MS = 1000;
// Longer than any wait that the console asks of the service, so a call that takes this long is lost.
const DEADLINE_MS = 20_000;

export class ApiError extends Error {
  /** `status` is 0 if there was no reply. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get transient() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

async function call(path, { signal, headers, ...options }) {
  const banner = document.getElementById("offline");
  const { token } = session;
  let response, text;
  try {
    response = await fetch(path, {
      ...options,
      headers: { ...headers, Authorization: `Bearer ${encodeURI(token)}` },
      signal: AbortSignal.any([AbortSignal.timeout(DEADLINE_MS), signal].filter(Boolean)),
    });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    banner.hidden = false;
    throw new ApiError(0, "The service cannot be reached.");
  }
  banner.hidden = ![502, 504].includes(response.status);
  if (response.status === 401 && token === session.token) session.signOut({ refused: true });
  const body = text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (!response.ok) throw new ApiError(response.status, body?.detail ?? `The service answered ${response.status}.`);
  return body;
}

export const get = (path, signal) => call(path, { signal });

/** A post outlives the page, so closing the tab does not lose a last label or release. */
export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body), keepalive: true });
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Repeats a call, which must be safe to repeat, until the service takes it or refuses it. */
export async function patiently(attempt, signal) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!error.transient) throw error;
    }
    await sleep(RETRY_MS);
    signal?.throwIfAborted();
  }
}

export const getPatiently = (path, signal) => patiently(() => get(path, signal), signal);
