// Replays one episode, with who drove and what each would have done.

import { get } from "../app/api.js";
import { attempt } from "../app/dialogs.js";
import { fill, h } from "../app/dom.js";
import { count, number } from "../app/format.js";
import { bindKeys } from "../app/keys.js";
import { retract } from "../app/retracting.js";
import { can } from "../app/status.js";
import { button, card } from "../app/widgets.js";
import { describe } from "../teaching/actions.js";
import { fact, framed } from "../teaching/layout.js";
import { actionPanel, legend } from "../teaching/panel.js";
import { Reel } from "../teaching/reel.js";
import { Stage } from "../teaching/stage.js";

const DRIVERS = { learner: "The learner drives", expert: "The expert drives", person: "A person drives" };

/** The steps at which `kinds` changes, with 0. */
const starts = (kinds) => [...kinds.keys()].filter((step) => kinds[step] !== kinds[step - 1]);

function stripe(name, kinds) {
  const span = (start, at, all) =>
    h(`i.${kinds[start]}`, { style: `flex-grow:${(all[at + 1] ?? kinds.length) - start}` });
  return h(`.stripe.${name}`, starts(kinds).map(span));
}

/** Gives `[screen, side]`. `signal` aborts when another episode is chosen. */
export async function player({ me, feed, api }, controls, summary, signal) {
  const path = `${api}/episodes/${summary.episode}`;
  let episode = await get(path, signal);
  let shown = summary.first_step;
  const steps = episode.driver.length;
  const admin = can(me, "admin");
  const [stage, panel] = [new Stage(), actionPanel(controls)];
  const [facts, stripes, position] = [h(".facts"), h(".stripes"), h("span.muted.figures")];
  const reel = new Reel(path, steps, controls.fps, show, signal);
  const oninput = () => reel.seek(scrubber.valueAsNumber);
  const scrubber = h("input", { type: "range", min: 0, max: steps - 1, "aria-label": "Step", oninput });
  const play = button("Play", () => reel.toggle(), { key: "Space", kind: "primary" });

  const retractor = (label, key, scope) =>
    button(
      label,
      () =>
        attempt(async () => {
          reel.seek(shown);
          if (!(await retract(api, { episode: summary.episode, ...scope() }))) return;
          episode = await get(path, signal);
          drawStripes();
          drawStep();
        }),
      { key },
    );
  const retractLabel = retractor("Retract label", "KeyX", () => ({ step: shown }));
  const retractEpisode = retractor("Retract episode", "Backspace", () => ({}));
  const screen = framed(stage.element, h(".toolbar", play, h(".timeline", stripes, scrubber), position));

  function drawStripes() {
    fill(
      stripes,
      stripe("drivers", episode.driver),
      stripe(
        "labels",
        episode.label.map((label) => (label ? "labeled" : "bare")),
      ),
    );
    retractEpisode.disabled = !episode.label.some(Boolean);
  }

  function drawStep() {
    const [driver, label, labeler] = [episode.driver[shown], episode.label[shown], episode.labeler[shown]];
    screen.say(driver, DRIVERS[driver], describe(controls, episode.executed[shown]));
    panel.show({ proposal: episode.proposal[shown], action: label });
    const total = episode.reward.slice(0, shown + 1).reduce((sum, reward) => sum + reward, 0);
    fill(
      facts,
      fact("Label", label ? `by ${labeler}` : "none"),
      fact("Reward", number(episode.reward[shown])),
      fact("Return so far", number(total)),
    );
    position.textContent = `step ${count(shown)} of ${count(steps - 1)}`;
    play.firstChild.textContent = reel.playing ? "Pause" : "Play";
    scrubber.value = reel.step;
    retractLabel.disabled = !label;
  }

  function show(step, moment) {
    shown = step;
    if (moment instanceof Error) {
      stage.cover(h("strong", "This step cannot be shown"), h("p", moment.message));
    } else {
      stage.cover();
      stage.show(moment, summary.episode);
    }
    drawStep();
  }

  function nextDriver(later) {
    const changes = starts(episode.driver);
    reel.seek(
      (later ? changes.find((step) => step > reel.step) : changes.findLast((step) => step < reel.step)) ?? reel.step,
    );
  }

  const stride = (size) => ({ run: (later) => reel.seek(reel.step + (later ? size : -size)), repeats: true });
  const keys = [
    { keys: ["Space"], label: "Play or pause", run: () => reel.toggle() },
    { keys: ["ArrowLeft", "ArrowRight"], label: "One step", ...stride(1) },
    { keys: ["Shift+ArrowLeft", "Shift+ArrowRight"], label: "Ten steps", ...stride(10) },
    { keys: ["Comma", "Period"], label: "Previous, next change of driver", run: nextDriver },
    admin && { keys: ["KeyX"], label: "Retract this label", run: () => retractLabel.click() },
    admin && { keys: ["Backspace"], label: "Retract this episode", run: () => retractEpisode.click() },
  ];
  bindKeys("Replay", keys, signal);
  drawStripes();
  reel.seek(shown);
  const scripted = feed.value.mode === "scripted";
  const action = card("Action", panel.element, legend(h("span.action", scripted ? "Expert" : "Person")));
  action.classList.toggle("by-expert", scripted);
  return [
    screen.element,
    h("aside", action, card("This step", [facts, admin && h(".row.wrap.inset", retractLabel, retractEpisode)])),
  ];
}
