// For an application's own tests and migrations.

import { readFileSync } from "node:fs";
import { checked, inTransaction, statement, transaction } from "./database.js";
import { newId } from "./emit.js";
import { parse, stringify } from "./json.js";

/** @import { Database } from "./database.js" */

/**
 * An event in the outbox.
 * @typedef {object} Emitted
 * @property {string} id
 * @property {string} type
 * @property {any} payload
 * @property {[type: string, id: string] | null} aggregate
 * @property {string | null} key
 * @property {number | null} delaySeconds
 * @property {string | null} onlyTo
 * @property {number} version
 */

/** @type {{ schema: string[], receive: string[] }} */
const statements = JSON.parse(readFileSync(new URL("statements.json", import.meta.url), "utf8"));

/**
 * Puts sealpost's tables and views in a database, which may be in memory. Those that are there stay as they are.
 * @param {Database} db
 * @returns {void}
 */
export function createTables(db) {
  checked(db);
  for (const sql of statements.schema) db.exec(sql);
}

/**
 * Puts a pending message in the inbox, and returns its id. An id that the source has had is a duplicate, and adds
 * nothing. It commits, unless a transaction is open.
 * @param {Database} db
 * @param {string} source
 * @param {unknown} body Written as JSON, unless it is text or bytes.
 * @param {{ type?: string, id?: string, headers?: Record<string, string> }} [options]
 * @returns {string}
 */
export function receive(db, source, body, { type = "", id = newId(), headers = {} } = {}) {
  const message = stringify({ source, id, type, headers: Object.fromEntries(new Headers(headers)) });
  const values = [message, typeof body === "string" || body instanceof Uint8Array ? body : stringify(body)];
  const add = () => {
    for (const sql of statements.receive) statement(db, sql).run(...values.slice(0, sql.split("?").length - 1));
  };
  if (inTransaction(db)) add();
  else transaction(db, add);
  return id;
}

/**
 * The events in the outbox, oldest first: all of them, or those of one type, in which `*` matches any text.
 * @param {Database} db
 * @param {string} [type]
 * @returns {Emitted[]}
 */
export function emitted(db, type = "*") {
  const rows = statement(db, "SELECT * FROM sealpost_outbox WHERE type GLOB ?").all(type);
  return rows.map((row) => ({
    id: row.id,
    type: row.type,
    payload: parse(row.payload ?? "null"),
    aggregate: row.aggregate_type === null ? null : [row.aggregate_type, row.aggregate_id],
    key: row.key,
    delaySeconds: row.delay_seconds,
    onlyTo: row.only_to,
    version: Number(row.version),
  }));
}
