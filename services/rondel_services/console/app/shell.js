// What surrounds every page: where you are, the tabs, and the run's controls.

import { fill, h } from "./dom.js";
import { bindKeys, showHelp } from "./keys.js";
import { linkTo, pagesFor, TITLES } from "./routes.js";
import { runControls } from "./run-controls.js";
import { session } from "./session.js";
import { can, isLive, shortName } from "./status.js";
import { toggleTheme } from "./theme.js";
import { pill } from "./widgets.js";

export const brand = () => [h("img", { src: "/console/icon.svg", alt: "", width: 20, height: 20 }), "Rondel"];

const tool = (label, face, onclick) => h("button.quiet", { title: label, "aria-label": label, onclick }, face);

function go(run, page) {
  location.hash = linkTo(run, page);
}

function runBar(context, route) {
  const { me, feed, signal } = context;
  const pages = pagesFor(feed.value, me);
  const tab = (page) =>
    h("a", { href: linkTo(route.run, page), "aria-current": page === route.page && "page" }, TITLES[page]);
  const turn = (back) => go(route.run, pages.at((pages.indexOf(route.page) + (back ? -1 : 1)) % pages.length));
  const jump = (page) => ({
    keys: [`Shift+Digit${Object.keys(TITLES).indexOf(page) + 1}`],
    label: TITLES[page],
    run: () => go(route.run, page),
  });
  const neighbours = {
    keys: ["BracketLeft", "BracketRight"],
    label: "Previous, next page",
    run: (at) => turn(at === 0),
  };
  bindKeys("Go to", [...pages.map(jump), neighbours], signal);
  return h(".runbar", h("nav.tabs", pages.map(tab)), can(me, "admin") && runControls(context));
}

export function shell(context, route, page) {
  const { me, feed, signal } = context;
  const place = h(".place");
  const bar = route.run && runBar(context, route);
  document.title = "Rondel";
  if (route.run) {
    feed.watch((status) => {
      document.title = `${status.name} · ${TITLES[route.page]} · Rondel`;
      document.getElementById("offline").classList.toggle("expected", !isLive(status));
      fill(
        place,
        h("span.slash", "/"),
        h("h1", status.name),
        pill(status),
        h("span.muted.env", { title: status.env }, shortName(status.env)),
      );
    });
  }
  const everywhere = [
    { keys: ["Shift+Digit0"], label: "All runs", run: () => go() },
    { keys: ["Shift+KeyM"], label: "Light or dark", run: toggleTheme },
    { keys: ["?"], label: "This help" },
  ];
  bindKeys("Everywhere", everywhere, signal);
  const top = h(
    ".topbar",
    h("a.brand", { href: linkTo() }, brand()),
    h("span.slash", "/"),
    h("a.crumb", { href: linkTo() }, "Runs"),
    place,
    me && h("span.me", h("span", me.name), me.name !== me.role && h("span.tag", me.role)),
    tool("Light or dark", h("i.contrast"), toggleTheme),
    tool("Keyboard help", "?", showHelp),
    tool("Sign out", "Sign out", () => session.signOut()),
  );
  return h(".shell", h("header.top", top, bar), h("main", page));
}
