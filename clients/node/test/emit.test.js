import assert from "node:assert/strict";
import { test } from "node:test";
import { cancel, consume, emit, NoTransaction, once, Refused, toInsert } from "sealpost";
import { createTables, emitted, receive } from "sealpost/testing";
import { open } from "./support.js";

function inMemory() {
  const db = open(":memory:");
  createTables(db);
  createTables(db);
  db.exec("CREATE TABLE orders (id)");
  return db;
}

test("an event exists exactly when its transaction commits", () => {
  const db = inMemory();
  db.exec("BEGIN");
  const id = emit(db, "order.paid", { name: "Zoë" }, { aggregate: ["order", 42], version: 2 });
  db.exec("COMMIT; BEGIN");
  emit(db, "order.paid", {}, { standalone: true });
  db.exec("ROLLBACK");
  assert.match(id, /^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  const rest = { key: null, delaySeconds: null, onlyTo: null, version: 2 };
  assert.deepEqual(emitted(db), [
    { id, type: "order.paid", payload: { name: "Zoë" }, aggregate: ["order", "42"], ...rest },
  ]);
});

test("outside a transaction it must be told to", () => {
  const db = inMemory();
  assert.throws(() => emit(db, "a", {}), NoTransaction);
  assert.throws(() => cancel(db, "k"), NoTransaction);
  assert.throws(() => once(db, "s", "1"), NoTransaction);
  for (const type of ["order.paid", "cart.expired", "order.created"]) emit(db, type, {}, { standalone: true });
  const types = emitted(db, "order.*").map((event) => event.type);
  assert.deepEqual(types, ["order.paid", "order.created"]);
});

test("a repeated key gives the first id, and once is true once", () => {
  const db = inMemory();
  db.exec("BEGIN");
  assert.equal(emit(db, "a", 1, { key: "7" }), emit(db, "a", 2, { key: 7 }));
  const firsts = ["1", 1, "2"].map((id) => once(db, "s", id));
  assert.deepEqual(firsts, [true, false, true]);
  assert.equal(emitted(db).length, 1);
});

test("a refused event takes the order with it", () => {
  const db = inMemory();
  db.exec("BEGIN; INSERT INTO orders VALUES (1)");
  assert.throws(() => emit(db, "a", { password: "x" }), Refused);
  assert.deepEqual(db.prepare("SELECT * FROM orders").all(), []);
});

test("the commit fails after a failed emit is caught, and the next transaction works", () => {
  for (const foreignKeys of [1, 0]) {
    const db = inMemory();
    db.exec(`PRAGMA foreign_keys = ${foreignKeys}`);
    for (const payload of [{ password: "x" }, new Set()]) {
      db.exec("BEGIN; INSERT INTO orders VALUES (1)");
      assert.throws(() => emit(db, "a", payload));
      assert.throws(() => emit(db, "failed", {}, { standalone: true }), /roll back/);
      db.exec("INSERT INTO orders VALUES (2)");
      assert.throws(() => db.exec("COMMIT"), /FOREIGN KEY/);
      db.exec("ROLLBACK");
    }
    db.exec("BEGIN; INSERT INTO orders VALUES (3); COMMIT");
    assert.equal(db.prepare("SELECT group_concat(id) AS ids FROM orders").get().ids, "3");
    assert.equal(db.prepare("PRAGMA foreign_keys").get().foreign_keys, foreignKeys);
  }
});

if (process.env.DRIVER === "better-sqlite3") {
  test("a refusal comes out of nested transaction functions as itself", () => {
    const db = inMemory();
    const inner = db.transaction(db.transaction(() => emit(db, "a", { password: "x" })));
    const outer = db.transaction(() => {
      assert.throws(inner, Refused);
      db.exec("INSERT INTO orders VALUES (1)");
    });
    assert.throws(outer, /FOREIGN KEY/);
    assert.deepEqual([db.inTransaction, db.prepare("SELECT * FROM orders").all()], [false, []]);
  });
}

test("a BigInt is written as a number, and keeps its digits as an id or key", () => {
  const db = inMemory();
  const id = 2n ** 70n;
  db.exec("BEGIN");
  emit(db, "a", { id, day: new Date(0), note: undefined }, { aggregate: ["order", id], key: id, correlationId: id });
  assert.deepEqual([once(db, "s", id), once(db, "s", `${id}`)], [true, false]);
  const row = db.prepare("SELECT payload, aggregate_id, key, correlation_id FROM sealpost_outbox").get();
  assert.deepEqual(Object.values(row), [`{"id":${id},"day":"1970-01-01T00:00:00.000Z"}`, `${id}`, `${id}`, `${id}`]);
});

test("a value that would be stored as something else is an error", () => {
  const db = inMemory();
  const values = [Number.NaN, -Infinity, 2 ** 60, new Map([[1, 2]]), new Set([1]), new Date(Number.NaN), [undefined]];
  for (const value of [...values, Promise.resolve(), new Uint8Array(1), new Error(), () => {}, Symbol()]) {
    assert.throws(() => emit(db, "a", { value }, { standalone: true }), TypeError, String(value));
  }
  for (const options of [
    { aggregate: "42" },
    { aggregate: { type: "order", id: 42 } },
    { key: 2 ** 60 },
    { key: { id: 7 } },
    { key: Buffer.from([255]) },
    { correlationId: Number.NaN },
    { version: Number.NaN },
  ]) {
    assert.throws(() => emit(db, "a", {}, { ...options, standalone: true }), TypeError, JSON.stringify(options));
  }
  assert.throws(() => cancel(db, undefined, { standalone: true }), TypeError);
  db.exec("BEGIN");
  assert.throws(() => emit(db, "a", {}, 60), TypeError);
  assert.deepEqual(emitted(db), []);
});

test("a malformed traceparent of any type is left out", () => {
  const db = inMemory();
  const good = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
  for (const traceparent of ["", "00-x", Number.NaN, 2n ** 70n, true, [good, good], {}, good]) {
    emit(db, "a", {}, { traceparent, standalone: true });
  }
  const rows = db.prepare("SELECT traceparent FROM sealpost_outbox").all();
  assert.deepEqual(
    rows.map((row) => row.traceparent),
    [...Array(7).fill(null), good],
  );
});

test("a connection whose statements are asynchronous is refused", () => {
  const later = async () => {};
  const db = { inTransaction: true, exec: later, prepare: () => ({ run: later, get: later, all: later }) };
  for (const call of [() => emit(db, "a", {}), () => once(db, "s", "1"), () => createTables(db), () => emitted(db)]) {
    assert.throws(call, /needs a better-sqlite3 Database/);
  }
});

test("a mistyped option is an error, since ignoring it would send the event at once", () => {
  const db = inMemory();
  assert.throws(() => emit(db, "a", {}, { delay: 60, standalone: true }), /no option "delay"/);
  assert.throws(() => emit(db, "a", {}, { delaySeconds: Number.NaN, standalone: true }), /NaN/);
  assert.deepEqual(emitted(db), []);
});

test("a time is a Date, or text with an offset", () => {
  const [db, year] = [inMemory(), new Date().getFullYear() + 1];
  const at = (time) => emit(db, "a", {}, { at: time, standalone: true });
  assert.throws(() => at(new Date("soon")), /not a valid Date/);
  assert.throws(() => at(Date.now()), /not a valid Date/);
  assert.throws(() => at(`${year}-04-01 09:00`), Refused);
  at(new Date(`${year}-04-01T08:00:00Z`));
  at(`${year}-04-01 09:00+01:00`);
  const times = db.prepare("SELECT send_at FROM sealpost_outbox").all();
  assert.deepEqual(
    times.map((row) => row.send_at),
    Array(2).fill(`${year}-04-01T08:00:00.000Z`),
  );
});

test("toInsert gives the statement that emit runs, and an id can be chosen", () => {
  const db = inMemory();
  const { sql, values, id } = toInsert({ type: "a", payload: { n: 2n ** 60n }, aggregate: ["order", 1] });
  db.prepare(sql).run(...values);
  assert.equal(emit(db, "a", {}, { id: "mine", standalone: true }), "mine");
  assert.deepEqual(
    emitted(db).map((event) => [event.id, event.payload]),
    [
      [id, { n: 2n ** 60n }],
      ["mine", {}],
    ],
  );
  assert.throws(() => toInsert({ type: "a", payload: {}, delay: 60 }), /no option "delay"/);
});

test("a received message is handled once, and its handler's events inherit its trace and correlation id", async () => {
  const [db, trace] = [inMemory(), "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"];
  for (const [id, correlation_id] of [
    ["1", "cart-7"],
    ["1", "a duplicate"],
    ["2", "a line\nbreak"],
  ]) {
    receive(db, "bank", { correlation_id }, { id, type: "paid", headers: { Traceparent: trace } });
  }
  assert.equal(await consume(db, "bank", { paid: () => emit(db, "a", {}) }, { untilIdle: true }), 2);
  emit(db, "a", {}, { standalone: true });
  assert.deepEqual(db.prepare("SELECT traceparent, correlation_id FROM sealpost_outbox").all().map(Object.values), [
    [trace, "cart-7"],
    [trace, null],
    [null, null],
  ]);
});
