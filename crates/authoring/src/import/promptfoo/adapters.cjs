// Lets rook call code that was written for promptfoo. Each export takes such code, and gives a function for rook.

const { execFile } = require("node:child_process");
const { resolve } = require("node:path");
const { pathToFileURL } = require("node:url");
const { inspect, isDeepStrictEqual, promisify } = require("node:util");

/**
 * @typedef {Record<string, any>} Context
 * @typedef {(...values: any[]) => any} Callable
 * @typedef {string | (() => Promise<any>)} Code Inline code, or what loads a file's export.
 */

/** Calls `next` at once with a plain value, so that plain code stays plain. @param {any} value @param {Callable} next */
const then = (value, next) => (typeof value?.then === "function" ? value.then(next) : next(value));

/** @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {string} why @returns {never} */
function refuse(why) {
  throw new Error(why);
}

/** @param {string} what @returns {never} */
const lacking = (what) => refuse(`rook does not have ${what}`);

/** @param {string} here @param {string} wayBack */
exports.filesIn = (here, wayBack) => (/** @type {string} */ path, name = "default") => {
  /** @type {Promise<any> | undefined} */
  let loading;
  const load = async () => {
    const module = await import(pathToFileURL(resolve(here, wayBack, path)).href);
    const found = [module, module.default].map((root) => root?.[name]).find((own) => typeof own === "function");
    return found ?? lacking(`a function \`${name}\` from ${path}`);
  };
  return () => (loading ??= load());
};

/** @param {Code} code @param {string[]} names @param {(code: string) => string} body @returns {Callable} */
function callable(code, names, body) {
  if (typeof code !== "string") return async (...values) => (await code())(...values);
  /** @type {Function | undefined} */
  let compiled;
  return (...values) => (compiled ??= new Function(...names, body(code)))(...values);
}

/** One line is an expression, perhaps after declarations. Several lines have their own `return`. @param {string} code */
function assertionBody(code) {
  const line = code.trim().replace(/;+$/, "");
  if (code.trimEnd().includes("\n")) return code;
  if (!/^(const|let|var)\s/.test(line)) return `return ${line}`;
  // The last `;` that is not inside a string or a block is the last after which the rest is an expression.
  for (let at = line.lastIndexOf(";"); at > 0; at = line.lastIndexOf(";", at - 1)) {
    const body = `${line.slice(0, at)}; return (${line.slice(at + 1)})`;
    try {
      new Function(body);
      return body;
    } catch {
      continue;
    }
  }
  return line;
}

/** @param {Code} code @returns {Callable} */
function transformer(code) {
  const own = callable(code, ["output", "context"], (text) => (text.includes("\n") ? text : `return ${text}`));
  // A transform's `prompt` is an object in promptfoo, with a label that rook does not keep.
  const within = (/** @type {Context} */ context) => Object.create(context, { prompt: { get: () => lacking("a transform's prompt") } });
  return (output, context) => then(own(output, within(context)), (value) => value ?? refuse("the transform returned nothing"));
}

/** @param {string} name @param {Record<string, any>} known */
function withNothingElse(name, known) {
  const isAskedByTheLanguage = (/** @type {string | symbol} */ key) => typeof key === "symbol" || ["then", "toJSON"].includes(key);
  /** @type {ProxyHandler<Record<string | symbol, any>>} */
  const handler = { get: (own, key) => (key in own || isAskedByTheLanguage(key) ? own[key] : lacking(`${name}.${String(key)}`)) };
  return new Proxy(known, handler);
}

/** What rook cannot give fails when it is read, so that nothing passes on its absence. @param {Context} context */
function contextFor(context, config = {}) {
  const metadata = () => context.response?.metadata ?? lacking("the provider's metadata");
  const response = {
    output: context.value,
    get metadata() {
      return metadata();
    },
    get tokenUsage() {
      const { input_tokens: prompt, output_tokens: completion } = context.usage ?? lacking("the token usage");
      return { prompt, completion, total: prompt + completion };
    },
    error: undefined,
  };
  const test = withNothingElse("test", { vars: context.vars });
  const prompt = context.message ?? context.transcript.at(-2).content;
  const own = { vars: context.vars, prompt, config, test, providerResponse: withNothingElse("providerResponse", response) };
  Object.defineProperty(own, "metadata", { get: metadata });
  for (const key of ["provider", "trace", "logProbs"]) Object.defineProperty(own, key, { get: () => lacking(key) });
  return own;
}

/**
 * @param {Code} code
 * @param {{threshold?: number, least_score?: number, config?: object, transform?: Code}} settings
 *   `least_score` is the threshold of a test that has only this assertion.
 */
exports.assertion = (code, { threshold, least_score: least, config, transform } = {}) => {
  const own = callable(code, ["output", "context"], assertionBody);
  const prepare = transform ? transformer(transform) : (/** @type {unknown} */ output) => output;
  const decide = (/** @type {any} */ result) => {
    const isNumber = Number.isFinite(result);
    const pass = isNumber ? (threshold === undefined ? result > 0 : result >= threshold) : (result?.pass ?? result);
    if (typeof pass !== "boolean") refuse(`the assertion returned ${inspect(result)}, and not a boolean, a number or {pass}`);
    const isWhole = typeof result !== "object" || (Number.isFinite(result.score) && typeof result.reason === "string");
    if (!isWhole) refuse(`the assertion returned ${inspect(result)}, and promptfoo needs a score and a reason too`);
    const score = isNumber ? result : (result.score ?? Number(pass));
    return { pass: least === undefined ? pass : score >= least, score, reason: result.reason };
  };
  return (/** @type {string} */ _, /** @type {Context} */ context) => {
    const theirs = contextFor(context, config);
    return then(prepare(context.value, theirs), (output) => then(own(output, theirs), decide));
  };
};

/** @param {string} text @returns {unknown} */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** @param {string} type @param {any} value @param {Code} [transform] */
exports.textAssertion = (type, value, transform) => {
  const prepare = transform ? transformer(transform) : (/** @type {unknown} */ output) => output;
  const holds = (/** @type {string} */ text) => {
    const fold = (/** @type {string} */ own) => (type.startsWith("icontains") ? own.toLowerCase() : own);
    const has = (/** @type {string} */ part) => fold(text).includes(fold(part));
    if (type.endsWith("-any")) return value.some(has);
    if (type.endsWith("-all")) return value.every(has);
    if (type === "equals") return typeof value === "string" ? text === value : isDeepStrictEqual(parsed(text), value);
    if (type === "starts-with") return text.startsWith(value);
    if (type === "regex") return new RegExp(value).test(text);
    return type === "is-json" ? parsed(text) !== undefined : has(value);
  };
  return (/** @type {string} */ _, /** @type {Context} */ context) =>
    then(prepare(context.value, contextFor(context)), (output) => holds(asText(output)));
};

/** @param {Code} code */
exports.transform = (code) => {
  const own = transformer(code);
  return (/** @type {string} */ _, /** @type {Context} */ context) => own(context.value, contextFor(context));
};

/** A provider's `{output, error, tokenUsage}` as rook's `{reply, error, usage}`. @param {any} response */
function answer(response) {
  const { prompt, completion, total } = response?.tokenUsage ?? {};
  const usage = prompt + completion >= 0 ? { input_tokens: prompt, output_tokens: completion, total_tokens: total } : undefined;
  return { reply: response?.output, error: response?.error, usage, metadata: response?.metadata };
}

/** An HTTP provider's `transformResponse`. @param {Code} code */
exports.reader = (code) => {
  const isFunction = (/** @type {string} */ text) => /^(async\s+)?(\(.*?\)\s*=>|function\s*\(.*?\))/.test(text);
  const body = (/** @type {string} */ text) => {
    const bare = text.trim().replace(/;$/, "");
    return isFunction(bare) ? `return (${bare})(json, text, context)` : `return (${bare})`;
  };
  const own = callable(code, ["json", "text", "context"], body);
  const theirs = Object.defineProperty({}, "response", { get: () => lacking("the response's status and headers") });
  const isWhole = (/** @type {any} */ value) => value?.output !== undefined || value?.error !== undefined;
  return (/** @type {string} */ text, /** @type {Context} */ context) =>
    then(own(context.json, text, theirs), (value) => answer(isWhole(value) ? value : { output: value }));
};

/** promptfoo renders what a prompt function returns. Plain names are filled in here. @param {() => Promise<any>} load */
exports.prompt = (load) => async (/** @type {string} */ _, /** @type {Context} */ { vars }) => {
  const made = await (await load())({ vars, provider: {}, config: {} });
  if (made?.config) lacking("a prompt's own config");
  /** @type {(value: any) => any} */
  const filled = (value) => {
    if (Array.isArray(value)) return value.map(filled);
    if (value && typeof value === "object") {
      return Object.fromEntries(Object.entries(value).map(([key, own]) => [key, filled(own)]));
    }
    if (typeof value !== "string") return value;
    return value.replace(/\{\{\s*(.*?)\s*\}\}|\{%/g, (tag, name) => vars[name] ?? lacking(`a value for ${tag}`));
  };
  const message = made?.prompt ?? made;
  const chat = typeof message === "string" ? parsed(message) : undefined;
  return filled(Array.isArray(chat) ? chat : message);
};

/** A class with `callApi`, or a function. @param {() => Promise<any>} load */
exports.provider = (load) => {
  /** @type {Map<string, any>} */
  const instances = new Map();
  return async (/** @type {string} */ message, /** @type {Context} */ { vars, options }) => {
    const Provider = await load();
    const context = { vars, prompt: { raw: message, label: message }, test: withNothingElse("test", { vars }) };
    if (!/^class\b/.test(String(Provider))) return answer(await Provider(message, context));
    const key = JSON.stringify(options);
    if (!instances.has(key)) instances.set(key, new Provider({ id: options.id, config: options.config }));
    return answer(await instances.get(key).callApi(message, context, {}));
  };
};

exports.echo = () => async (/** @type {string} */ message) => message;

/** A command that is given the prompt, its options and its context as arguments. @param {string[]} words */
exports.exec = ([program, ...words]) => async (/** @type {string} */ message, /** @type {Context} */ context) => {
  const { id, config, folder } = context.options;
  const last = [message, JSON.stringify({ id, config }), JSON.stringify({ vars: context.vars })];
  const { stdout, stderr } = await promisify(execFile)(program, [...words, ...last], { cwd: folder, maxBuffer: 32 << 20 });
  return stdout.trim() || !stderr.trim() ? stdout.trim() : { error: stderr };
};

/** A model's tool calls are its output, and one that follows a schema gives an object. @param {boolean} parses */
exports.modelOutput = (parses) => (/** @type {string} */ text, /** @type {Context} */ { response }) => {
  const message = response.choices?.[0]?.message ?? response.message;
  const calls = message?.function_call ?? (message?.tool_calls?.length ? message.tool_calls : undefined);
  if (calls) return text ? message : calls;
  const blocks = response.content ?? response.output ?? response.candidates?.[0]?.content?.parts ?? [];
  const uses = blocks.filter((/** @type {any} */ own) => own.functionCall || /^(tool_use|function_call)$/.test(own.type));
  if (uses.length) return [text, ...uses.map(asText)].filter(Boolean).join("\n\n");
  return (parses ? parsed(text) : undefined) ?? text;
};
