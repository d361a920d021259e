import { h } from "../app/dom.js";
import { session } from "../app/session.js";
import { brand } from "../app/shell.js";

export function signInPage() {
  const token = h("input", { type: "password", required: true, autocomplete: "off", pattern: ".*\\S.*" });

  function onsubmit(event) {
    event.preventDefault();
    const text = token.value.trim();
    session.signIn(new URLSearchParams(text.split("?")[1]).get("token") ?? text);
  }

  return h(
    "form.card.sign-in",
    { onsubmit },
    h(".brand", brand()),
    h(
      "p.muted",
      "Paste your link or its token. The command that started the run printed one, or an admin can invite you.",
    ),
    h("label.field", "Token", token),
    session.refused &&
      h("p.bad", { role: "alert" }, "That token was refused. It may be revoked, or from an earlier start."),
    h("button.primary", "Sign in"),
  );
}
