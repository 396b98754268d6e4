export * from "./transfers.js";
export const proxy = true;
