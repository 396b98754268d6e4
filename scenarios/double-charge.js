// A commit whose reply is lost has happened. `loop` and `cb` send the commit again, and the server
// says that it has. `rerun` takes any error for a failure, and runs the whole payment again.

import * as payments from "./lib/payments.js";

export const about = "Commit replies are lost: which strategy charges twice, while the total still adds up?";
export const proxy = true;
export const load = { ...payments.load, strategy: ["rerun", "loop", "cb"] };
export { keys, params, request, setup, transaction } from "./lib/payments.js";

export function meanwhile(lab, { lostReplies }) {
  lab.loseReplies("commitTransaction", { times: lostReplies });
}

export function verify(db, params, { strategy }) {
  payments.checkLedger(db, params, strategy === "rerun");
}
