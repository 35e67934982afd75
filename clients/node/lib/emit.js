// What an application adds to its own transaction: events, cancellations and once-only keys.

import { randomUUID } from "node:crypto";
import { abort, inTransaction, isAborted, statement, textOf, transaction } from "./database.js";
import * as inherited from "./inherited.js";
import { stringify } from "./json.js";

/** @import { Database } from "./database.js" */

/** @typedef {string | number | bigint} Key */

/**
 * @typedef {object} EmitOptions
 * @property {string} [id] A new UUID by default. One that the outbox has is refused.
 * @property {[type: string, id: string | number | bigint | Uint8Array]} [aggregate] Its events arrive in order.
 * @property {Key} [key] If it was used before, nothing is added.
 * @property {boolean} [restart] Add it even so, and cancel the key's earlier event if that still waits.
 * @property {number} [delaySeconds] The event is sent no sooner.
 * @property {Date | string} [at] The same, as a time. Text needs an offset, as in "2027-04-01T09:00:00+01:00".
 * @property {string} [onlyTo] The one endpoint that gets it.
 * @property {number} [version] Of the payload's shape.
 * @property {Key} [correlationId]
 * @property {string} [traceparent] A malformed one is left out.
 * @property {boolean} [standalone] With no transaction open, commit it by itself.
 */

/** The event or key breaks a rule. The transaction's writes are undone and its commit will fail, so roll it back. */
export class Refused extends Error {
  name = "Refused";
}

/** No transaction is open, so the call would not commit together with the application's own writes. */
export class NoTransaction extends Error {
  name = "NoTransaction";
}

/**
 * Adds an event to the open transaction, and returns its id. For a key that was used before, that is the earlier
 * event's id.
 * @param {Database} db
 * @param {string} type
 * @param {unknown} payload
 * @param {EmitOptions} [options]
 * @returns {string}
 */
export function emit(db, type, payload, options = {}) {
  return writing(db, options.standalone, () => {
    const row = rowOf(type, payload, options);
    const { sql, values } = insertOf(row);
    statement(db, sql).run(...values);
    if (row.key === null) return row.id;
    return statement(db, "SELECT event_id FROM sealpost_event_keys WHERE key = ?").get(row.key).event_id;
  });
}

/**
 * The statement that emits an event, for a driver that is asynchronous. Run it in the transaction of your own writes.
 * `id` is the event's, unless its key was used before.
 * @param {{ type: string, payload: unknown } & Omit<EmitOptions, "standalone">} event
 * @returns {{ sql: string, values: (string | number | Uint8Array | null)[], id: string }}
 */
export function toInsert({ type, payload, ...options }) {
  const row = rowOf(type, payload, options);
  return { ...insertOf(row), id: row.id };
}

/**
 * Calls off the delayed event with this key. False if it is too late, or there is none: then nothing changes.
 * @param {Database} db
 * @param {Key} key
 * @param {{ standalone?: boolean }} [options]
 * @returns {boolean}
 */
export function cancel(db, key, options = {}) {
  return writing(db, options.standalone, () => {
    // A view's own count of changes is always 0.
    const changes = () => statement(db, "SELECT total_changes() AS count").get().count;
    const before = changes();
    statement(db, "INSERT INTO sealpost_cancel (key) VALUES (?)").run(keyText("key", key));
    return changes() > before;
  });
}

/**
 * Whether this is the first time that `id` is seen in `scope`. It is remembered if the transaction commits.
 * @param {Database} db
 * @param {string} scope
 * @param {Key} id
 * @param {{ standalone?: boolean }} [options]
 * @returns {boolean}
 */
export function once(db, scope, id, options = {}) {
  return writing(db, options.standalone, () => {
    const pair = [keyText("scope", scope), keyText("id", id)];
    // A write that changes nothing takes the lock, so that nobody can come between the look and the insert.
    db.exec("INSERT INTO sealpost_once (scope, id) SELECT '', '' WHERE 0");
    if (statement(db, "SELECT 1 FROM sealpost_once WHERE scope = +? AND id = +?").get(...pair)) return false;
    statement(db, "INSERT INTO sealpost_once (scope, id) VALUES (?, ?)").run(pair[0], bindable(id));
    return true;
  });
}

/**
 * @param {string} type
 * @param {unknown} payload
 * @param {EmitOptions} options
 */
function rowOf(type, payload, options) {
  if (typeof options !== "object") throw new TypeError("emit's options are not an object; see EmitOptions");
  const { id, aggregate, key, restart, delaySeconds, at, onlyTo, ...rest } = options;
  const { version, correlationId, traceparent, standalone, ...others } = rest;
  for (const name of Object.keys(others)) {
    // A mistyped `delaySeconds` or `onlyTo` would send the event at once, or to everyone.
    throw new TypeError(`emit has no option ${JSON.stringify(name)}; see EmitOptions for those that it has`);
  }
  if (aggregate && !(Array.isArray(aggregate) && aggregate.length === 2)) {
    throw new TypeError('aggregate is not a pair of a type and an id, such as ["order", 42]');
  }
  const row = {
    id: id === undefined || id === null ? newId() : keyText("id", id),
    type,
    payload: stringify(payload),
    aggregate_type: aggregate?.[0],
    aggregate_id: bindable(aggregate?.[1]),
    key: key === undefined || key === null ? null : keyText("key", key),
    delay_seconds: delaySeconds,
    only_to: onlyTo,
    version,
    correlation_id: bindable(correlationId ?? inherited.correlationId()),
    // The view leaves out a malformed one, but the driver would throw for one that it cannot bind.
    traceparent: typeof traceparent === "string" ? traceparent : inherited.traceparent(),
    // Only when they are asked for, so that emits work on a file that `serve` has yet to migrate.
    ...(restart ? { restart: restart === true ? 1 : restart } : {}),
    ...(at === undefined || at === null ? {} : { send_at: timeText(at) }),
  };
  for (const [column, value] of Object.entries(row)) {
    if (Number.isNaN(value)) throw new TypeError(`${column} is NaN, which SQLite would take for none; give a value`);
  }
  return row;
}

/** @param {Record<string, any>} row */
function insertOf(row) {
  const columns = Object.keys(row);
  const sql = `INSERT INTO sealpost_outbox (${columns}) VALUES (${columns.map(() => "?")})`;
  return { sql, values: Object.values(row).map((value) => value ?? null) };
}

/** @param {unknown} at */
function timeText(at) {
  if (at instanceof Date && !Number.isNaN(at.getTime())) return at.toISOString();
  // The view takes a time with a space and no offset for UTC, and JavaScript takes it for local time.
  if (typeof at === "string") return at.replace(" ", "T");
  throw new TypeError("at is not a valid Date, or a time as text");
}

/**
 * A BigInt goes as text, since it may be over 64 bits. The views spell the other kinds of id.
 * @param {unknown} id
 */
function bindable(id) {
  return typeof id === "bigint" ? String(id) : id;
}

/**
 * @param {string} name
 * @param {unknown} key
 */
function keyText(name, key) {
  const isExact = typeof key === "number" && Math.abs(key) <= Number.MAX_SAFE_INTEGER;
  if (isExact || typeof key === "string" || typeof key === "bigint") return String(key);
  // The text of anything else can be the same for two of them, as "[object Object]" is.
  throw new TypeError(`${name} must be a string, a BigInt or a number below 2^53`);
}

/**
 * @template T
 * @param {Database} db
 * @param {boolean | undefined} standalone
 * @param {() => T} work
 * @returns {T}
 */
function writing(db, standalone, work) {
  const isOpen = inTransaction(db);
  if (!isOpen && !standalone) {
    throw new NoTransaction(
      "no transaction is open; call this inside the one that has your own writes, " +
        "or pass { standalone: true } to commit it by itself",
    );
  }
  // This caller may never commit, which is where the others learn of it.
  if (isOpen && standalone && isAborted(db))
    throw new Refused("an earlier call has failed this transaction; roll back first");
  try {
    return isOpen ? work() : transaction(db, work);
  } catch (error) {
    // Whatever went wrong, the application's writes must not be saved without what it asked for here.
    if (isOpen) abort(db);
    throw textOf(error).startsWith("sealpost:") ? new Refused(textOf(error)) : error;
  }
}

/** A UUIDv7, which sorts by time. Its random part and its variant are those of a random UUID. */
export function newId() {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}
