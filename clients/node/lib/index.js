// Emit events and consume webhooks in your application's own SQLite transactions, beside `sealpost serve`.

export { consume, Permanent } from "./consume.js";
export { cancel, emit, NoTransaction, once, Refused, toInsert } from "./emit.js";

/** @typedef {import("./database.js").Database} Database */
/** @typedef {import("./emit.js").EmitOptions} EmitOptions */
/** @typedef {import("./emit.js").Key} Key */
/** @typedef {import("./consume.js").Message} Message */
/** @typedef {import("./consume.js").Handler} Handler */
