// Taking labels out of training.

import { post } from "./api.js";
import { openDialog, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { plural } from "./format.js";

const MAX_NOTE = 1000;

export function describeScope({ labeler, episode, step }) {
  const place = episode != null && (step != null ? `step ${step} of episode ${episode}` : `episode ${episode}`);
  if (labeler == null) return place || "all labels";
  return place ? `${place} by ${labeler}` : `all labels by ${labeler}`;
}

/** Asks first, with room for a note. Resolves to whether anything was retracted. */
export async function retract(api, scope) {
  const note = h("input", { maxlength: MAX_NOTE, autocomplete: "off" });
  const body = [
    h("p", "The next policy is trained without it. You can undo this on the People page."),
    h("label.field", "Note (optional)", note),
  ];
  if (!(await openDialog(`Retract ${describeScope(scope)}?`, body, { confirm: "Retract", danger: true }))) return false;
  const { labels } = await post(`${api}/retractions`, { ...scope, note: note.value });
  toast(`Retracted ${plural(labels, "label")}.`);
  return true;
}
