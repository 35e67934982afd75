// Node's side of the loads that every language runs. `Job` in benches/kit describes them.

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const [way, file] = process.argv.slice(2);
/** @type {typeof import("sealpost")} */
const { consume, emit } = await import(`${process.env.CLIENTS}/node/lib/index.js`);
const { DatabaseSync } = /** @type {any} */ (process.getBuiltinModule("node:sqlite"));
const db = new DatabaseSync(file);
db.exec("PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL");
const insertOrder = db.prepare("INSERT INTO orders (total) VALUES (4200)");
const insertPayload = db.prepare("INSERT INTO payloads VALUES (?)");
const nowMs = () => performance.timeOrigin + performance.now();

/** @param {{ count: number, bytes: number, pause_ms: number }} job */
async function commit(job) {
  const times = [];
  for (let n = 0; n < job.count; n++) {
    if (job.pause_ms) await setTimeout(job.pause_ms);
    const started = nowMs();
    const order = { n, begun: Math.round(started), note: "x".repeat(job.bytes - 48) };
    db.exec("BEGIN IMMEDIATE");
    const id = insertOrder.run().lastInsertRowid;
    if (way === "client") emit(db, "order.created", order, { aggregate: ["order", id] });
    else insertPayload.run(JSON.stringify(order));
    db.exec("COMMIT");
    times.push(nowMs() - started);
  }
  return times;
}

/** @param {{ source: string, count: number }} job */
async function handle(job) {
  const stop = new AbortController();
  /** @type {number[]} */
  const times = [];
  /** @param {import("sealpost").Message} message */
  function handler(message) {
    times.push(nowMs() - Number(message.json().data.begun) / 1e6);
    insertOrder.run();
    if (times.length === job.count) stop.abort();
  }
  await consume(db, job.source, handler, { signal: stop.signal });
  return times;
}

console.log("{}");
for await (const line of createInterface({ input: process.stdin })) {
  const [job, started] = [JSON.parse(line), nowMs()];
  const times = await (job.job === "emit" ? commit(job) : handle(job));
  console.log(JSON.stringify({ seconds: (nowMs() - started) / 1000, times_ms: times }));
}
