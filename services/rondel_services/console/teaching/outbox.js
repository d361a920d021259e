// Answers on their way to the service. They are resent until it has them, whichever page the person moves to.

import { patiently, post } from "../app/api.js";
import { toast } from "../app/dialogs.js";

const LEASE_LOST = 409;
let unsent = 0;

export const unsentCount = () => unsent;

/** Resolves to whether the label was committed. If it was not, the person has been told. */
export async function deliver(path, label) {
  unsent += 1;
  try {
    await patiently(() => post(path, label));
    return true;
  } catch (error) {
    const why = error.status === LEASE_LOST ? "its query had expired, or the round had closed." : error.message;
    toast(`A label was not saved: ${why}`, "error");
    return false;
  } finally {
    unsent -= 1;
  }
}

addEventListener("beforeunload", (event) => unsent > 0 && event.preventDefault());
