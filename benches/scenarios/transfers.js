import * as wallets from "../../scenarios/hot-wallets.js";

export const about = "Hot wallets, with a verify that keeps nothing.";
export const load = { ...wallets.load, strategy: ["loop"] };
export { params, request, setup, transaction } from "../../scenarios/hot-wallets.js";

export function verify(_db, _params, history) {
  let moved = 0;
  for (const { amount } of history.committed) moved += amount;
  check("money moved", moved > 0);
}
