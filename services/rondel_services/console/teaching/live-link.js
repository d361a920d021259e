// The live socket. While it is wanted it reconnects by itself.

import { session } from "../app/session.js";

const RETRY_MS = 1000;
const BAD_TOKEN = 4401;
// A role that may not drive, and a run that does not exist.
const HOPELESS = [4403, 4404];

export class LiveLink {
  #socket = null;
  #retry;

  /** `onmessage(message)` gets what the server sends, and `onlost()` hears that the connection broke. */
  constructor(api, { onmessage, onlost }) {
    Object.assign(this, { onmessage, onlost });
    this.url = `${location.protocol === "https:" ? "wss" : "ws"}://${location.host}${api}/live`;
  }

  open() {
    if (this.#socket) return;
    clearTimeout(this.#retry);
    const socket = (this.#socket = new WebSocket(this.url));
    socket.onopen = () => this.send({ token: session.token });
    socket.onmessage = ({ data }) => this.onmessage(JSON.parse(data));
    socket.onclose = ({ code }) => {
      this.#socket = null;
      this.onlost();
      if (code === BAD_TOKEN) session.signOut({ refused: true });
      else if (!HOPELESS.includes(code)) this.#retry = setTimeout(() => this.open(), RETRY_MS);
    };
  }

  send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  close() {
    clearTimeout(this.#retry);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }
}
