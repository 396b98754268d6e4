// Transactions of four, two and three steps.
export { about, actors, setup, verify } from "../../scenarios/read-only-anomaly.js";
export const params = { guard: false };
