// What the events of a handler take from its message.

/** @import { Message } from "./consume.js" */

/** No control character, and no half of a surrogate pair. */
const PLAIN = /^[^\p{Cc}\p{Cs}]+$/u;

/** @type {Message | undefined} A handler is synchronous, so no other code runs while this is set. */
let handling;

/**
 * @template T
 * @param {Message} message
 * @param {() => T} handler
 */
export function during(message, handler) {
  handling = message;
  try {
    return handler();
  } finally {
    handling = undefined;
  }
}

export function traceparent() {
  return handling?.headers.traceparent ?? null;
}

/** The body's own, where sealpost's envelope has it. */
export function correlationId() {
  if (!handling) return null;
  const { buffer, byteOffset, byteLength } = handling.body;
  if (!Buffer.from(buffer, byteOffset, byteLength).includes('"correlation_id"')) return null;
  try {
    const found = handling.json().correlation_id;
    // Another sender's field of that name must not get an emit refused.
    return typeof found === "string" && PLAIN.test(found) && Buffer.byteLength(found) <= 255 ? found : null;
  } catch {
    return null;
  }
}
