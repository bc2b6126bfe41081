// Calls the functions of one file for rook. Its arguments are a socket, the file, and the most bytes in a result.
//
// A request is one line of JSON. A message to rook is one line: the request's id, a kind, and JSON.

import { AsyncLocalStorage } from "node:async_hooks";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { setImmediate, setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { promiseHooks } from "node:v8";

/**
 * @typedef {{id: number, cancel?: number, function: string, text: string, context?: Record<string, unknown>,
 *   unknown: string[]}} Request
 */

const [address, path, mostBytes] = process.argv.splice(2);
const socket = connect(address).on("close", () => process.exit());

/**
 * @typedef {{id: number, room: number, errors?: unknown[], pending: Set<unknown>}} Call How much more it may print, its
 *   unhandled rejections, and its unsettled promises.
 */

/** @type {AsyncLocalStorage<Call>} */
const calls = new AsyncLocalStorage();
process.on("unhandledRejection", (error) => {
  const errors = calls.getStore()?.errors;
  if (!errors) throw error;
  errors.push(error);
});

for (const stream of [process.stdout, process.stderr]) {
  const write = /** @type {Function} */ (stream.write.bind(stream));
  stream.write = (/** @type {any[]} */ ...written) => {
    const call = calls.getStore();
    // A piece is kept whole or not at all, since half of a secret could not be masked.
    if (call && call.room >= 0) {
      const text = Buffer.from(written[0]).toString();
      call.room -= text.length;
      send(call.id, "printed", call.room >= 0 ? text : "[the rest is left out]\n");
    }
    return write(...written);
  };
}

/** @type {WeakMap<Promise<unknown>, Call>} */
const owners = new WeakMap();
let isWatching = false;

function watchPromises() {
  if (isWatching) return;
  isWatching = true;
  promiseHooks.createHook({
    init(promise) {
      const call = calls.getStore();
      if (call?.errors) owners.set(promise, call).get(promise)?.pending.add(promise);
    },
    settled: (promise) => void owners.get(promise)?.pending.delete(promise),
  });
}

/** Waits a little for what a check left running, since an assertion there may yet fail. @param {Call} call */
async function settle(call) {
  const isBusy = () => process.getActiveResourcesInfo().filter((kind) => !/^(Pipe|TTY)Wrap/.test(kind)).length > 0;
  const end = Date.now() + 2000;
  await setImmediate();
  while (call.pending.size > 0 && !call.errors?.length && isBusy() && Date.now() < end) {
    await setTimeout(5, null, { ref: false });
  }
  await setImmediate();
}

/** @param {number} id @param {string} kind @param {unknown} body */
function send(id, kind, body) {
  // JSON.stringify escapes half of a surrogate pair, which is no text to rook.
  const text = JSON.stringify(body, (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value));
  if (kind === "returned" && Buffer.byteLength(text) > Number(mostBytes)) {
    throw new Error("its result is past the limit; `limits.reply_bytes` in settings.json raises it");
  }
  socket.write(`${id} ${kind} ${text}\n`);
}

/** @param {number} id @param {any} error */
function fail(id, error) {
  const isOwn = (/** @type {string} */ line) => line.includes(import.meta.url) || /^\s+at .*\bnode:/.test(line);
  const lines = (error instanceof Error ? String(error.stack) : `it threw ${inspect(error)}`).split("\n");
  if (error?.code === "ERR_UNKNOWN_FILE_EXTENSION") {
    lines.push("TypeScript takes Node 22.18 or later, or a loader in NODE_OPTIONS, such as --import tsx.");
  }
  send(id, "raised", lines.filter((line) => !isOwn(line)).join("\n").slice(0, 4000));
}

/** @param {any} module @param {string} name @returns {{own: Function, holder: unknown}} */
function find(module, name) {
  const steps = name.split(".");
  // What CommonJS exports may be found only under `default`.
  for (const root of [module, module.default]) {
    const holder = steps.slice(0, -1).reduce((outer, step) => outer?.[step], root);
    const own = holder?.[steps[steps.length - 1]];
    if (typeof own === "function") return { own, holder };
  }
  throw new Error(`the file exports no function \`${name}\``);
}

/** @param {any} module @param {Request} request */
async function answer(module, { id, cancel, function: name, text, context, unknown }) {
  // Nothing can be cancelled here, but an answer shows that the process can still work.
  if (cancel !== undefined) return send(id, "returned", {});
  const { own, holder } = find(module, name);
  const isAsync = own.constructor.name === "AsyncFunction";
  if (!context) return send(id, "returned", { value: isAsync });
  /** @type {Set<string>} */
  const read = new Set();
  for (const key of unknown) {
    const value = context[key];
    Object.defineProperty(context, key, { get: () => read.add(key) && value });
  }
  /** @type {Call} */
  const call = { id, room: 16_000, errors: [], pending: new Set() };
  // Only a check is given the response, and an agent may have work of its own in the background.
  if ("response" in context) watchPromises();
  let value = calls.run(call, () => own.call(holder, text, context));
  if (typeof value?.then === "function") {
    if (!isAsync) send(id, "pending", null);
    value = await value;
  }
  await settle(call);
  if (call.errors?.length) throw call.errors[0];
  delete call.errors;
  send(id, "returned", { value, read: [...read] });
}

try {
  const module = await import(pathToFileURL(path).href);
  send(0, "returned", {});
  createInterface({ input: socket }).on("line", (line) => {
    const request = JSON.parse(line);
    answer(module, request).catch((error) => fail(request.id, error));
  });
} catch (error) {
  fail(0, error);
}
