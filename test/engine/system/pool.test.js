import { setImmediate } from "node:timers/promises";
import test from "ava";
import { Pool, THREAD_COUNT } from "../../../src/engine/system/pool.ts";

const AT_ONCE = THREAD_COUNT * 2;

/** A pool whose parts end when the test says so. */
function aPool() {
  const pool = new Pool();
  const running = [];
  const submit = (name, count, options = {}) => {
    const parts = Array.from({ length: count }, (_, n) => ({
      costLeft: count - n,
      run: () => new Promise((resolve, reject) => running.push({ name, resolve, reject })),
    }));
    return pool.run(parts, options);
  };
  const endOne = async () => {
    running.shift().resolve();
    await setImmediate();
  };
  return { running, submit, endOne, names: () => running.map(({ name }) => name) };
}

test("a short job passes a long one, and of two alike the earlier ends first", async (t) => {
  const { running, submit, endOne } = aPool();
  const ended = [];
  for (const [name, count] of Object.entries({ first: AT_ONCE * 4, second: AT_ONCE * 4, short: 2 })) {
    submit(name, count).then(() => ended.push(name));
  }
  const order = [];
  while (running.length > 0) {
    t.true(running.length <= AT_ONCE);
    order.push(running[0].name);
    await endOne();
  }
  t.deepEqual(ended, ["short", "first", "second"]);
  t.is(order.indexOf("second"), order.lastIndexOf("first") + 1);
});

test("a job that waits for the threads is cancelled at once", async (t) => {
  const { submit, names } = aPool();
  const stop = new AbortController();
  submit("busy", AT_ONCE * 2);
  const waiting = submit("waiting", AT_ONCE * 3, { signal: stop.signal });
  stop.abort(new Error("Cancelled"));
  await t.throwsAsync(waiting, { message: "Cancelled" });
  t.deepEqual(names(), Array(AT_ONCE).fill("busy"));
});

test("after a failure no part starts, and the job ends only when none is at work", async (t) => {
  const { running, submit, endOne } = aPool();
  let failure;
  submit("job", AT_ONCE * 2).catch((error) => {
    failure = error.message;
  });
  running.shift().reject(new Error("Disk full"));
  await setImmediate();
  for (let left = AT_ONCE - 1; left > 0; left--) {
    t.deepEqual([running.length, failure], [left, undefined]);
    await endOne();
  }
  t.is(failure, "Disk full");
});

test("a background job takes one thread, and only while no other job is under way", async (t) => {
  const { submit, endOne, names } = aPool();
  submit("delete", 3, { background: true });
  t.deepEqual(names(), ["delete"]);
  submit("proof", 1);
  await endOne();
  t.deepEqual(names(), ["proof"]);
  await endOne();
  t.deepEqual(names(), ["delete"]);
});
