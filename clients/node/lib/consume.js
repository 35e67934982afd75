// The consumer's loop.

import { types } from "node:util";
import { Commits } from "./commits.js";
import { inTransaction, statement, textOf, transaction } from "./database.js";
import { during } from "./inherited.js";
import { parse } from "./json.js";

/** @import { Database } from "./database.js" */

/**
 * A received webhook.
 * @typedef {object} Message
 * @property {string} source
 * @property {string} id
 * @property {string} type
 * @property {number} version
 * @property {string | null} origin
 * @property {string | null} aggregateType
 * @property {string | null} aggregateId
 * @property {bigint | null} sequence
 * @property {number} attempts Its earlier failures.
 * @property {string} receivedAt
 * @property {string | null} contentType
 * @property {number | null} httpStatus Of a reply.
 * @property {Record<string, string>} headers
 * @property {Uint8Array} body
 * @property {() => string} text Throws if the body is not UTF-8.
 * @property {() => any} json A whole number beyond 2^53 is a BigInt.
 */

/**
 * It may return anything but a promise.
 * @typedef {(message: Message) => void | null | boolean | number | string | (object & { then?: never })} Handler
 */

/**
 * @typedef {object} ConsumeOptions
 * @property {AbortSignal} [signal] Ends the loop, between two messages.
 * @property {boolean} [untilIdle] Also end it when nothing is pending.
 * @property {number} [pollSeconds] The longest wait when nothing is pending. The default is 0.1.
 * @property {(text: string) => void} [warn] Is told of failures. The default is `console.warn`.
 */

// SQLite's write lock is not fair, so a consumer with a backlog rests to let checkouts in. So does the event loop.
// A checkout that waits tries again after 1, 3, 8 and 18 ms, so with these times one of those tries falls in a rest.
const WORK_MS = 14;
const REST_MS = 11;
// Queries compare with `+?`, since with a bare parameter some builds of SQLite plan a statement anew at each run.
const PENDING = "AND status = 'pending' LIMIT 1";
const AS_READ = "source = +? AND id = +? AND status = 'pending' AND attempts = +?";

/** Throw it from a handler to quarantine the message at once, when trying again cannot help. */
export class Permanent extends Error {
  name = "Permanent";
}

/** A fault of the program, for which no message is to blame. */
class AsyncHandler extends TypeError {
  constructor() {
    super("a handler must finish before it returns, or its transaction would not cover it; drop async");
  }
}

/**
 * Handles the messages of `source` until `signal` aborts, and resolves to how many attempts it made.
 *
 * `handlers` is one function, or one for each type; `*` in a type or in `source` matches any text. A handler writes
 * through `db`, and neither commits nor rolls back. Its writes commit with the message's "done". If it
 * throws, its writes are undone, and the message is tried again later.
 * @param {Database} db
 * @param {string} source
 * @param {Handler | Record<string, Handler> | Map<string, Handler>} handlers
 * @param {ConsumeOptions} [options]
 * @returns {Promise<number>}
 */
export async function consume(db, source, handlers, options = {}) {
  const { signal, untilIdle = false, pollSeconds = 0.1, warn = console.warn } = options;
  const find = finder(typeof handlers === "function" ? { "*": handlers } : handlers);
  const matches = source.includes("*") ? "GLOB ?" : "= +?";
  const pending = `SELECT source FROM sealpost_inbox WHERE source ${matches} ${PENDING}`;
  if (inTransaction(db)) throw new TypeError("consume() makes transactions of its own; commit the open one first");
  const slowest = Math.max(pollSeconds * 1000, 1);
  const commits = new Commits(db.prepare("PRAGMA database_list").get().file, slowest, signal);
  // `alone` is how many messages get a commit each. The first does, so that one that ends the process holds no other back.
  let [attempts, alone, restedAt] = [0, 1, performance.now()];
  try {
    while (!signal?.aborted) {
      try {
        // Other code of the application may be using the connection across an await. Its turn comes first.
        const isBusy = inTransaction(db);
        const found = !isBusy && statement(db, pending).get(source);
        if (found) {
          const { tried, undone } = handleSome(db, found.source, find, alone > 0 ? 0 : WORK_MS, { signal, warn });
          [attempts, alone] = [attempts + tried, Math.max(alone - 1, undone)];
          if (performance.now() - restedAt < WORK_MS) continue;
          await commits.sleep(REST_MS);
        } else if (untilIdle && !isBusy) {
          break;
        } else {
          await commits.wait();
        }
      } catch (error) {
        if (!["database is locked", "database or disk is full"].includes(textOf(error))) throw error;
        warn(`sealpost: the consumer cannot write for now, and keeps trying: ${textOf(error)}`);
        await commits.sleep(Math.max(slowest, 1000));
      }
      restedAt = performance.now();
    }
  } finally {
    commits.close();
  }
  return attempts;
}

/**
 * @param {Record<string, Handler> | Map<string, Handler>} handlers
 * @returns {(type: string) => Handler | undefined}
 */
function finder(handlers) {
  const entries = handlers instanceof Map ? [...handlers] : Object.entries(handlers);
  if (Array.isArray(handlers) || entries.length === 0 || entries.some(([, handler]) => typeof handler !== "function")) {
    throw new TypeError("handlers must be a function, or a plain object or Map with one for each type");
  }
  const patterns = entries.map(([type, handler]) => {
    if (types.isAsyncFunction(handler) || types.isGeneratorFunction(handler)) throw new AsyncHandler();
    const pattern = new RegExp(`^${type.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`);
    return { pattern, handler };
  });
  return (type) => patterns.find(({ pattern }) => pattern.test(type))?.handler;
}

/**
 * Handles messages in one transaction, until `ms` are up or one fails. If that is lost with several in it, it is not
 * known which is to blame, and they count as `undone`.
 * @param {Database} db
 * @param {string} source
 * @param {(type: string) => Handler | undefined} find
 * @param {number} ms
 * @param {{ signal: AbortSignal | undefined, warn: (text: string) => void }} options
 */
function handleSome(db, source, find, ms, { signal, warn }) {
  let tried = 0;
  let message = /** @type {Message | undefined} */ (undefined);
  /** @type {unknown[]} A handler may throw anything, even `undefined`. */
  const failures = [];
  try {
    transaction(db, () => {
      const until = performance.now() + ms;
      for (let next = read(db, source); next; next = read(db, source)) {
        [message, tried] = [next, tried + 1];
        statement(db, "SAVEPOINT sealpost_message").run();
        try {
          run(db, find(message.type), message);
        } catch (error) {
          if (tried === 1) throw error;
          // This fails if the earlier messages were undone too.
          db.exec("ROLLBACK TO sealpost_message");
          failures.push(error);
        }
        if (failures.length > 0 || signal?.aborted || performance.now() >= until) break;
      }
    });
  } catch (error) {
    if (!message) throw error;
    // An error can also come after the commit, from a handler that wrongly commits.
    if (tried > 1 && isAsRead(db, message)) return { tried: 0, undone: tried };
    failures.push(error);
  }
  if (message && failures.length > 0) fail(db, message, failures[0], warn);
  return { tried, undone: 0 };
}

/**
 * @param {Database} db
 * @param {Message} message
 * @param {unknown} error
 * @param {(text: string) => void} warn
 */
function fail(db, message, error, warn) {
  if (error instanceof AsyncHandler) throw error;
  // Only the error's type, since its text may quote the payload. The text is stored with the message.
  const kind = error instanceof Error ? error.name : typeof error;
  const name = `message ${JSON.stringify(message.id)} of ${JSON.stringify(message.source)}`;
  if (!isAsRead(db, message)) return warn(`sealpost: ${name} is no longer pending, so it is not charged with ${kind}`);
  warn(`sealpost: ${name} failed with ${kind}`);
  transaction(db, () => mark(db, message, error instanceof Permanent ? "quarantined" : "failed", textOf(error)));
}

/**
 * @param {Database} db
 * @param {string} source
 * @returns {Message | undefined}
 */
function read(db, source) {
  // The sequence comes as text, since a sender's may be too large for a number.
  const row = statement(
    db,
    `SELECT source, id, type, version, origin, aggregate_type AS aggregateType, aggregate_id AS aggregateId,
       CAST(sequence AS TEXT) AS sequence, attempts, received_at AS receivedAt, content_type AS contentType,
       http_status AS httpStatus, headers, CAST(body AS BLOB) AS body FROM sealpost_inbox WHERE source = +? ${PENDING}`,
  ).get(source);
  if (!row) return undefined;
  const body = row.body ?? new Uint8Array();
  const text = () => new TextDecoder("utf-8", { fatal: true }).decode(body);
  return {
    ...row,
    version: Number(row.version),
    sequence: row.sequence === null ? null : BigInt(row.sequence),
    attempts: Number(row.attempts),
    httpStatus: row.httpStatus === null ? null : Number(row.httpStatus),
    headers: JSON.parse(row.headers ?? "{}"),
    body,
    text,
    json: () => parse(text()),
  };
}

/**
 * Inside the savepoint `sealpost_message`, which it releases.
 * @param {Database} db
 * @param {Handler | undefined} handler
 * @param {Message} message
 */
function run(db, handler, message) {
  // Marked first, so that even a handler that wrongly commits cannot take effect twice.
  if (handler) mark(db, message, "done", null);
  else mark(db, message, "unhandled", "no handler takes this type");
  /** @type {any} */
  const result = during(message, () => handler?.(message));
  if (typeof result?.then === "function" || types.isGeneratorObject(result)) throw new AsyncHandler();
  try {
    statement(db, "RELEASE sealpost_message").run();
  } catch {
    throw new Error("the transaction ended inside the handler, as it does when an emit is refused");
  }
}

/**
 * Changes nothing if another consumer has made an attempt since the message was read.
 * @param {Database} db
 * @param {Message} message
 * @param {string} status
 * @param {string | null} reason
 */
function mark(db, message, status, reason) {
  const update = statement(db, `UPDATE sealpost_inbox SET status = ?, reason = ? WHERE ${AS_READ}`);
  update.run(status, reason, message.source, message.id, message.attempts);
}

/**
 * False once an attempt at it has been committed, by this consumer or another.
 * @param {Database} db
 * @param {Message} message
 */
function isAsRead(db, { source, id, attempts }) {
  return Boolean(statement(db, `SELECT 1 FROM sealpost_inbox WHERE ${AS_READ}`).get(source, id, attempts));
}
