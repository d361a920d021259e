// The token. It stays in this tab, and out of the address bar and the history.

import { linkTo } from "./routes.js";

const KEY = "rondel.token";

class Session extends EventTarget {
  refused = false;

  get token() {
    return sessionStorage.getItem(KEY);
  }

  signIn(token) {
    sessionStorage.setItem(KEY, token);
    this.dispatchEvent(new Event("change"));
  }

  signOut({ refused = false } = {}) {
    if (!this.token) return;
    this.refused = refused;
    sessionStorage.removeItem(KEY);
    this.dispatchEvent(new Event("change"));
  }
}

export const session = new Session();

/** Reads a link of the form `/?token=TOKEN&run=RUN`. */
export function takeLink() {
  const query = new URLSearchParams(location.search);
  if (query.get("token")) session.signIn(query.get("token"));
  const hash = location.hash || (query.get("run") ? linkTo(query.get("run")) : "");
  history.replaceState(null, "", location.pathname + hash);
}

export function invitationLink(token, run) {
  return `${location.origin}/?${new URLSearchParams({ token, run })}`;
}
