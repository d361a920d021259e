// Signs in, then shows the page that the address names.

import { getPatiently } from "./app/api.js";
import { Feed } from "./app/feed.js";
import { installKeys } from "./app/keys.js";
import { currentRoute, landing, linkTo, pagesFor } from "./app/routes.js";
import { session, takeLink } from "./app/session.js";
import { shell } from "./app/shell.js";
import { applyTheme } from "./app/theme.js";
import { empty } from "./app/widgets.js";
import { drivePage } from "./pages/drive.js";
import { episodesPage } from "./pages/episodes.js";
import { labelPage } from "./pages/label.js";
import { peoplePage } from "./pages/people.js";
import { runsPage } from "./pages/runs.js";
import { signInPage } from "./pages/sign-in.js";
import { watchPage } from "./pages/watch.js";

// Each takes `{me, feed, api, signal}` and gives an element. `signal` aborts when the person leaves the page.
const VIEWS = {
  runs: runsPage,
  watch: watchPage,
  drive: drivePage,
  label: labelPage,
  episodes: episodesPage,
  people: peoplePage,
};

const root = document.getElementById("app");
let [shown, opening] = [null, null];
let me = null;

/** The page on screen lives until the service has answered for the next, so it stays usable if the service has gone. */
function leaveShown() {
  if (shown !== opening) shown?.abort();
  shown = opening;
}

async function show() {
  if (opening !== shown) opening.abort();
  opening = new AbortController();
  const { signal } = opening;
  if (!session.token) {
    leaveShown();
    me = null;
    root.replaceChildren(signInPage());
    root.querySelector("input").focus();
    return;
  }
  try {
    me ??= await getPatiently("/api/me", signal);
    await showRoute(currentRoute(), signal);
  } catch (error) {
    if (signal.aborted) return;
    leaveShown();
    root.replaceChildren(shell({ me, signal }, {}, empty("This page cannot be shown", error.message)));
  }
}

async function showRoute(route, signal) {
  const api = route.run ? `/api/runs/${encodeURIComponent(route.run)}` : "/api/runs";
  const feed = await Feed.open(api, signal);
  if (route.run && !pagesFor(feed.value, me).includes(route.page)) {
    location.replace(linkTo(route.run, landing(feed.value, me)));
    return;
  }
  leaveShown();
  const context = { me, feed, api, signal };
  const page = await VIEWS[route.page](context);
  if (!signal.aborted) root.replaceChildren(shell(context, route, page));
}

applyTheme();
takeLink();
installKeys();
addEventListener("hashchange", show);
session.addEventListener("change", show);
show();
