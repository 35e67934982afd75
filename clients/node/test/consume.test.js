import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once as event } from "node:events";
import { test } from "node:test";
import { cancel, consume, emit, Permanent } from "sealpost";
import { emitted } from "sealpost/testing";
import { Commits } from "../lib/commits.js";
import { open, startShop } from "./support.js";

const quietly = { untilIdle: true, warn() {} };

test("each failure undoes its writes, and the next message is handled", async (t) => {
  const shop = await startShop(t);
  for (const id of ["throws", "hopeless", "refused", "swallows", "good"]) await shop.receive(id);
  await shop.receive("other", "refunded");
  const refused = () => emit(shop.db, "a", { password: "x" });
  function handle(message) {
    shop.pay(message.id);
    if (message.id === "throws") throw new Error("no such order");
    if (message.id === "hopeless") throw new Permanent("unknown currency");
    if (message.id === "refused") refused();
    if (message.id === "swallows") {
      assert.throws(refused);
      shop.pay("after the refusal");
    }
    emit(shop.db, "order.paid", message.json().id);
  }
  assert.equal(await consume(shop.db, "bank", { "pa*": handle }, quietly), 6);
  assert.deepEqual(shop.inbox("status"), ["retrying", "quarantined", "retrying", "retrying", "done", "unhandled"]);
  assert.deepEqual(shop.inbox("reason").slice(0, 2), ["no such order", "unknown currency"]);
  assert.match(shop.inbox("reason")[2], /deny-list/);
  assert.deepEqual(shop.payments(), ["good"]);
  assert.equal(emitted(shop.db).length, 1);
});

test("messages share a commit, and a failure among them costs the others nothing", async (t) => {
  const shop = await startShop(t);
  for (const id of ["a", "b", "c", "throws", "d", "swallows", "e"]) await shop.receive(id);
  const [other, calls] = [open(shop.path, 0).prepare("SELECT count(*) AS seen FROM payments"), []];
  function handle(message) {
    calls.push(`${message.id} ${other.get().seen}`);
    shop.pay(message.id);
    if (message.id === "throws") throw undefined;
    if (message.id === "swallows") {
      assert.throws(() => emit(shop.db, "a", { password: "x" }));
      shop.pay("after the refusal");
    }
  }
  t.mock.method(performance, "now", () => 0);
  assert.equal(await consume(shop.db, "b*", handle, quietly), 7);
  // With the payments that another connection saw. Only a lost transaction has a handler run again.
  assert.deepEqual(calls, ["a 0", "b 1", "c 1", "throws 1", "d 3", "swallows 3", "d 3", "swallows 4", "e 4"]);
  assert.deepEqual([shop.payments(), new Set(shop.inbox("attempts"))], [[..."abcde"], new Set([1])]);
});

test("a handler that commits the shared transaction is reported, and nothing runs again", async (t) => {
  const [shop, warnings] = [await startShop(t), []];
  for (const id of "abc") await shop.receive(id);
  function handle(message) {
    shop.pay(message.id);
    if (message.id === "c") shop.db.exec("COMMIT");
  }
  t.mock.method(performance, "now", () => 0);
  assert.equal(await consume(shop.db, "bank", handle, { untilIdle: true, warn: (text) => warnings.push(text) }), 3);
  assert.deepEqual([shop.payments(), warnings.length], [[..."abc"], 1]);
});

test("a write ends a wait, and with no watch the time does", async (t) => {
  const shop = await startShop(t);
  await new Commits(`${shop.path}.missing`, 100).wait();
  const [commits, timers] = [new Commits(shop.path, 3_600_000), []];
  t.after(() => commits.close());
  const { setTimeout } = globalThis;
  // The first timer never fires.
  t.mock.method(globalThis, "setTimeout", (end, ms) => setTimeout(end, timers.push(ms) === 1 ? 3_600_000 : ms));
  const waiting = commits.wait();
  shop.pay("a");
  await waiting;
  assert.equal(timers.length, 2);
});

test("a handler that returns a promise is refused, and the message stays pending", async (t) => {
  const shop = await startShop(t);
  await shop.receive("a");
  function* steps() {}
  async function* asyncSteps() {}
  for (const handler of [async () => {}, () => Promise.resolve(shop.pay("a")), () => steps(), () => asyncSteps()]) {
    await assert.rejects(consume(shop.db, "bank", handler, quietly), /drop async/);
  }
  assert.deepEqual([shop.inbox("status"), shop.inbox("attempts"), shop.payments()], [["pending"], [0], []]);
});

test("handlers may be in a Map, and a table with none that can be called is refused", async (t) => {
  const shop = await startShop(t);
  await shop.receive("a");
  class Methods {
    paid() {}
  }
  for (const handlers of [new Methods(), { paid: undefined }, [() => {}]]) {
    await assert.rejects(consume(shop.db, "bank", handlers, quietly), /one for each type/);
  }
  await consume(shop.db, "bank", new Map([["paid", (message) => shop.pay(message.id)]]), quietly);
  assert.deepEqual(shop.payments(), ["a"]);
});

test("a number keeps its digits from a message to an event", async (t) => {
  const shop = await startShop(t);
  const long = "731982911946154509,-9007199254740993,1.000000000000000001,12345678901234567.89,1e999,1e18";
  const data = String.raw`{"long":[${long}],"plain":[19.99,1e+300],"text":"\"\\ 731982911946154509"}`;
  await shop.receive("a", "paid", data);
  await shop.receive("b", "printed", "[52.520006600000002, 19.900000000000000000]");
  const seen = [];
  const handlers = {
    paid: (message) => emit(shop.db, "a", message.json().data),
    printed: (message) => seen.push(...message.json().data),
  };
  await consume(shop.db, "bank", handlers, quietly);
  const [{ payload }] = emitted(shop.db);
  assert.deepEqual([payload.long[0], payload.long[2] * 2], [731982911946154509n, 2]);
  assert.equal(`${payload.long}`, long);
  assert.throws(() => shop.pay(payload.long[2]));
  assert.deepEqual(seen, [52.5200066, 19.9]);
  assert.equal(shop.db.prepare("SELECT payload FROM sealpost_outbox").get().payload, data);
});

test("a body that is not UTF-8 is not read as other text", async (t) => {
  const shop = await startShop(t);
  await shop.receive("a");
  shop.db.exec("UPDATE sealpost_bodies SET body = x'22e922'");
  await consume(shop.db, "bank", (message) => shop.pay(message.json()), quietly);
  assert.deepEqual([shop.payments(), shop.inbox("status")], [[], ["retrying"]]);
});

test("a timer fires unless it is cancelled, and the signal stops the loop", async (t) => {
  const { db } = await startShop(t);
  db.exec("BEGIN IMMEDIATE");
  emit(db, "cart.expired", "cancelled", { key: "cart-1", delaySeconds: 0.001 });
  assert.deepEqual([cancel(db, "cart-1"), cancel(db, "cart-1")], [true, false]);
  emit(db, "other", "fired", { onlyTo: "timers", delaySeconds: 0.002 });
  db.exec("COMMIT");
  const [stop, seen] = [new AbortController(), []];
  function handle(message) {
    seen.push(message.json().data);
    stop.abort();
  }
  await consume(db, "tim*", handle, { signal: stop.signal });
  await consume(db, "timers", handle, quietly);
  assert.deepEqual(seen, ["fired"]);
});

test("a timer starts again whether it waits or has fired", async (t) => {
  const { db } = await startShop(t);
  const start = (delaySeconds) =>
    emit(db, "cart.expired", {}, { key: "cart-7", delaySeconds, restart: true, standalone: true });
  const waiting = start(3600);
  for (const delaySeconds of [-0.001, -86400]) {
    const [id, stop] = [start(delaySeconds), new AbortController()];
    await consume(db, "timers", (message) => stop.abort(message.json().id), { signal: stop.signal });
    assert.deepEqual([stop.signal.reason, cancel(db, "cart-7", { standalone: true })], [id, false]);
  }
  assert.equal(db.prepare("SELECT group_concat(event_id) AS ids FROM sealpost_cancel").get().ids, waiting);
});

test("an idle consumer waits, takes no lock, and stops at once", async (t) => {
  const shop = await startShop(t);
  shop.db.exec("BEGIN IMMEDIATE");
  const stop = new AbortController();
  const running = consume(open(shop.path, 0), "bank", assert.fail, {
    signal: stop.signal,
    pollSeconds: 3600,
    warn: assert.fail,
  });
  stop.abort();
  assert.equal(await running, 0);
});

test("a locked database costs the message no attempt", async (t) => {
  const shop = await startShop(t);
  await shop.receive("a");
  shop.db.exec("BEGIN IMMEDIATE");
  const seen = [];
  const warn = () => shop.db.exec("ROLLBACK");
  await consume(open(shop.path, 0), "bank", (message) => seen.push(message.attempts), { untilIdle: true, warn });
  assert.deepEqual(seen, [0]);
});

test("two consumers race, and one is killed inside its handler", async (t) => {
  const shop = await startShop(t);
  const ids = Array.from({ length: 200 }, (_, number) => String(number).padStart(3, "0"));
  for (const id of ids) await shop.receive(id);
  const start = (mode) => spawn(process.execPath, [`${import.meta.dirname}/consumer.js`, shop.path, mode]);
  const hung = start("hang");
  assert.equal(String(await event(hung.stdout, "data")), "000");
  const exits = [start("go"), start("go")].map(async (racer) => (await event(racer, "exit"))[0]);
  hung.kill("SIGKILL");
  assert.deepEqual(await Promise.all(exits), [0, 0]);
  assert.deepEqual(shop.payments().sort(), ids);
  assert.deepEqual(new Set(shop.inbox("status")), new Set(["done"]));
});
