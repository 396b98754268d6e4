import * as wallets from "../../scenarios/hot-wallets.js";

export const about = "Fills a run with attempts quickly: all but one in 250 are rejected before they reach the server.";
export { load, params, request, setup } from "./transfers.js";

export function transaction(db, request) {
  if (request.amount > 4) reject("not this time");
  wallets.transaction(db, request);
}
