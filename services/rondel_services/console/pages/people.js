// Labelers' work, who may sign in, and what has been retracted.

import { post } from "../app/api.js";
import { attempt, openDialog, toast } from "../app/dialogs.js";
import { h } from "../app/dom.js";
import { Feed } from "../app/feed.js";
import { capital, count } from "../app/format.js";
import { bindKeys } from "../app/keys.js";
import { describeScope, retract } from "../app/retracting.js";
import { invitationLink } from "../app/session.js";
import { can } from "../app/status.js";
import { button, card, table } from "../app/widgets.js";
import { labelersTable } from "./labelers.js";

const POLL_MS = 2000;
const ROLES = {
  labeler: "Labeler: watches, drives and labels",
  viewer: "Viewer: only watches",
  admin: "Admin: also controls runs, retracts and invites",
};

function showInvitation({ name, token }, run) {
  const link = h("input", { readonly: true, "aria-label": "Invitation link", value: invitationLink(token, run) });

  async function copy() {
    link.select();
    try {
      await navigator.clipboard.writeText(link.value);
      copier.textContent = "Copied";
    } catch {
      // Browsers offer the clipboard only over HTTPS and on loopback.
      copier.textContent = "Press Ctrl+C";
    }
  }

  const copier = button("Copy", copy, { kind: "primary" });
  const body = [
    h("p", "Send them this link. It is shown only now, and works until you revoke it."),
    h(".row", link, copier),
  ];
  openDialog(`Invitation for ${name}`, body, { cancel: "Done" });
  link.select();
}

async function accessCard({ feed, signal }) {
  const people = await Feed.open("/api/labelers", signal, POLL_MS);

  async function invite() {
    const name = h("input", { required: true, autocomplete: "off" });
    const role = h(
      "select",
      Object.entries(ROLES).map(([value, text]) => h("option", { value }, text)),
    );
    const fields = [h("label.field", "Name", name), h("label.field", "Role", role)];
    if (!(await openDialog("Invite someone", fields, { confirm: "Create link" }))) return;
    showInvitation(await post("/api/labelers", { name: name.value.trim(), role: role.value }), feed.value.id);
    await people.refresh();
  }

  async function revoke(name) {
    const text = h("p", "Their link stops working at once. Their labels stay in training unless you retract them.");
    if (!(await openDialog(`Revoke ${name}?`, text, { confirm: "Revoke", danger: true }))) return;
    await post("/api/labelers/revoke", { name });
    await people.refresh();
  }

  const revoker = ({ name, revoked }) =>
    revoked ? h("span.tag", "revoked") : button("Revoke", () => attempt(() => revoke(name)));
  const list = table(
    [
      { title: "Name", cell: (person) => h("span.name", person.name) },
      { title: "Role", cell: (person) => capital(person.role) },
      { title: "", numeric: true, cell: revoker },
    ],
    { key: (person) => person.name, nothing: "Nobody has been invited. Each person gets a link of their own." },
  );
  people.watch(list.show);
  bindKeys("People", [{ keys: ["KeyI"], label: "Invite someone", run: () => attempt(invite) }], signal);
  return card(
    "Access",
    list.element,
    button("Invite", () => attempt(invite), { key: "KeyI", kind: "primary" }),
  );
}

export async function peoplePage(context) {
  const { me, api, signal } = context;
  const admin = can(me, "admin");
  const [activity, retractions, access] = await Promise.all([
    Feed.open(`${api}/activity`, signal, POLL_MS),
    Feed.open(`${api}/retractions`, signal, POLL_MS),
    admin && accessCard(context),
  ]);
  const change = (action) => () =>
    attempt(() => action().then(() => Promise.all([activity.refresh(), retractions.refresh()])));

  async function restore(id) {
    await post(`${api}/retractions/${id}/restore`);
    toast("The labels are back in training.");
  }

  const labelers = labelersTable(
    admin &&
      (({ name }) =>
        button(
          "Retract all",
          change(() => retract(api, { labeler: name })),
        )),
  );
  const undo = ({ id, restored }) =>
    restored
      ? h("span.tag", "undone")
      : admin &&
        button(
          "Undo",
          change(() => restore(id)),
        );
  const retracted = table(
    [
      { title: "What", cell: (one) => h("span.prose", capital(describeScope(one))) },
      { title: "Labels", numeric: true, cell: (one) => count(one.labels) },
      { title: "By", cell: (one) => one.by },
      { title: "Note", cell: (one) => h("span.prose", one.note) },
      { title: "", numeric: true, cell: undo },
    ],
    {
      key: (one) => one.id,
      nothing: "Nothing has been retracted. Single labels and episodes are retracted under Episodes.",
    },
  );
  activity.watch((now) => labelers.show(now.labelers));
  retractions.watch(retracted.show);
  const hint = h("span.muted", "Unused labels are retracted ones and second opinions");
  return h(".page", card("Labelers", labelers.element, hint), access, card("Retractions", retracted.element));
}
