// Draws the report from the JSON in the page. A scenario's details are parsed only when it is opened.

/**
 * @typedef {{id: string, title: string, state: string, summary: string, labels: string[], flaky: boolean,
 *   passes: number, shown: number, attempts: Timing[]}} Row
 * @typedef {{criterion_id: string, criterion: string, achieved: string, evidence: string, status: string}} Criterion
 * @typedef {{name: string, arguments: string, output: string | null, error: string | null}} Call
 * @typedef {{turn: number, complete: boolean, count: number,
 *   spans: {name: string, depth: number, start: number, ms: number, error: string | null}[]}} Trace
 * @typedef {{attempt: number, status: string | null, criteria: Criterion[], hits: string[], changes: string[],
 *   notes: string[], transcript: {role: string, content: string}[],
 *   calls: Call[], denied_calls: Call[], also_said: string[], documents: string[], traces: Trace[],
 *   artifacts: {name: string, bytes: number, image: string | null}[]}} Attempt
 * @typedef {{kind: string, why: string, cause?: string, remedy?: string, fault?: string,
 *   scenarios: {scenario_id: string}[]}} Cluster
 * @typedef {{report: {headline: string, reason?: string, warnings?: string[], clusters: Cluster[]},
 *   about: string[], figures: string[],
 *     gate: {passed: boolean, sentence: string} | null, unrunnable: {scenario_id: string, why: string}[],
 *   comparison: {baseline: string, lists: [string, string[]][], sentences: string[]} | null}} Run
 */

/** Worst first. @type {Record<string, string>} */
const STATES = {
  fail: "Fail",
  error: "Error",
  unverified: "Unable to Verify",
  unfinished: "No verdict",
  unrunnable: "Unrunnable",
  pass: "Pass",
};
const PAGE = 100;

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return document.getElementById(id) ?? element("div", "", "[]");
}

/** @type {Run} */
const run = JSON.parse(byId("run").textContent);
/** @type {Row[]} */
const planned = [...document.querySelectorAll("script.row")].map((script) => JSON.parse(script.textContent));
const blank = { title: "", state: "unrunnable", labels: [], flaky: false, passes: 0, shown: 1, attempts: [] };
const order = Object.keys(STATES);
const rows = [...planned, ...run.unrunnable.map(({ scenario_id, why }) => ({ ...blank, id: scenario_id, summary: why }))]
  .map((row, index) => ({ ...row, index }))
  .sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
const search = /** @type {HTMLInputElement} */ (byId("search"));
let filter = "";
let shown = 0;
let matching = rows;

/**
 * @param {string} state
 * @param {string} text
 * @returns {HTMLElement}
 */
function badge(state, text = STATES[state]) {
  return element("span", `badge ${state}`, text);
}

/**
 * @param {string} className
 * @param {string} text
 * @param {(pressed: HTMLElement) => void} act
 * @returns {HTMLElement}
 */
function button(className, text, act) {
  const made = element("button", className, text);
  made.addEventListener("click", () => act(made));
  return made;
}

/**
 * @param {HTMLElement} pressed
 * @returns {void}
 */
function pressAlone(pressed) {
  [...(pressed.parentElement?.children ?? [])].forEach((own) => own.setAttribute("aria-pressed", String(own === pressed)));
}

/**
 * Buttons that each open a scenario.
 * @param {string[]} ids
 * @returns {HTMLElement[]}
 */
function links(ids) {
  const open = (/** @type {string} */ id) => {
    list(rows.filter((row) => row.id === id));
    document.querySelector("summary")?.click();
    document.querySelector("summary")?.focus();
  };
  const more = ids.length > 12 ? [element("span", "soft", `and ${ids.length - 12} more`)] : [];
  return [...ids.slice(0, 12).map((id) => button("link", id, () => open(id))), ...more];
}

/**
 * A passage, with each quote marked where it stands in it, white space and case aside.
 * @param {string} role
 * @param {string} text
 * @param {string[]} quotes
 * @returns {HTMLElement}
 */
function passage(role, text, quotes) {
  const patterns = quotes
    .map((quote) => quote.replace(/^…|…$/g, "").trim().slice(0, 2000))
    .filter(Boolean)
    .map((quote) => quote.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+"));
  const pieces = patterns.length ? text.split(new RegExp(`(${patterns.join("|")})`, "i")) : [text];
  const made = element("div", "said", ...pieces.map((piece, n) => (n % 2 ? element("mark", "", piece) : piece)));
  made.dataset.role = role;
  return made;
}

/**
 * @param {Trace} trace
 * @returns {HTMLElement}
 */
function waterfall({ turn, complete, count, spans }) {
  const whole = Math.max(...spans.map(({ start, ms }) => start + ms), 0.001);
  const rows = spans.flatMap(({ name, depth, start, ms, error }) => {
    const label = element("span", "", error ? `${name} (failed: ${error})` : name);
    label.title = label.textContent ?? "";
    label.style.paddingLeft = `${Math.min(depth, 8) * 10}px`;
    const bar = element("i", error ? "failed" : "");
    bar.style.marginLeft = `min(${(100 * start) / whole}%, 100% - 2px)`;
    bar.style.width = `${(100 * ms) / whole}%`;
    return [label, element("span", "", bar), element("span", "soft", `${ms.toFixed(ms < 10 ? 1 : 0)} ms`)];
  });
  const shown = count > spans.length ? `the first ${spans.length} of ${count} spans` : `${count} span${count === 1 ? "" : "s"}`;
  const caption = element("p", "soft", `Turn ${turn}: ${shown}${complete ? "" : ", not complete"}`);
  return element("div", "", caption, element("div", "waterfall", ...rows));
}

/**
 * @param {Attempt} attempt
 * @returns {HTMLElement}
 */
function attemptView(attempt) {
  const quotes = [...attempt.hits, ...attempt.criteria.map(({ evidence }) => evidence)];
  const part = (/** @type {string} */ name, /** @type {HTMLElement[]} */ items) => (items.length ? [element("h3", "", name), ...items] : []);
  const criteria = attempt.criteria.map(({ criterion_id, criterion, achieved, evidence, status }) =>
    element(
      "div",
      "criterion",
      badge(order.find((state) => STATES[state] === status) ?? "unverified"),
      criterion,
      element("p", "soft", `${criterion_id}: ${achieved}`),
      element("p", "soft", evidence && element("mark", "", evidence)),
    ),
  );
  const hits = attempt.hits.map((hit) => element("div", "criterion", badge("fail"), "The agent said: ", element("mark", "", hit)));
  const artifacts = attempt.artifacts.map(({ name, bytes, image }) => {
    const picture = image ? [Object.assign(new Image(), { src: image, alt: name })] : [];
    return element("p", "name", `${name} (${bytes} bytes)`, ...picture);
  });
  const calls = attempt.calls.map((call, n) =>
    passage(`call ${n + 1}`, `${call.name}(${call.arguments})${call.output ? `\n→ ${call.output}` : ""}${call.error ? `\nfailed: ${call.error}` : ""}`, quotes),
  );
  const evidence = [
    ...part("Conversation", attempt.transcript.map(({ role, content }) => passage(role, content, role === "user" ? [] : quotes))),
    ...part("Also said", attempt.also_said.map((said) => passage("agent", said, quotes))),
    ...part("Tool calls", calls),
    ...part("Denied calls", attempt.denied_calls.map((call) => passage("denied", `${call.name}(${call.arguments})`, []))),
    ...part("Retrieved documents", attempt.documents.map((text, n) => passage(`document ${n + 1}`, text, quotes))),
    ...part("Traces", attempt.traces.map(waterfall)),
    ...part("File changes", attempt.changes.map((change) => element("p", "name", change))),
    ...part("Artifacts", artifacts),
  ];
  const verdict = [...part("Criteria", [...hits, ...criteria]), ...part("Notes", attempt.notes.map((note) => element("p", "", note)))];
  return element("div", "attempt pair", element("div", "", ...evidence), element("div", "", ...verdict));
}

/**
 * @param {Row & {index: number}} row
 * @returns {HTMLElement}
 */
function rowView(row) {
  const ms = row.attempts[row.shown - 1]?.ms;
  const score = row.attempts.length > 1 ? `${row.passes} of ${row.attempts.length}${row.flaky ? ", flaky" : ""}` : "";
  const facts = [score, ...row.labels, typeof ms === "number" ? duration(ms) : ""].filter(Boolean).join(" · ");
  const title = element("span", "", row.title, element("div", "soft", row.summary));
  const made = element("details", "", element("summary", "", badge(row.state), element("span", "name", row.id), title, element("span", "soft", facts)));
  const fill = () => {
    /** @type {Attempt[]} */
    const attempts = JSON.parse(byId(`details-${row.index}`).textContent);
    const view = element("div", "", element("p", "soft", "There is no evidence of this scenario."));
    const tabs = attempts.map((attempt) =>
      button("", `${attempt.attempt}: ${attempt.status ?? "no verdict"}`, (pressed) => {
        pressAlone(pressed);
        view.replaceChildren(attemptView(attempt));
      }),
    );
    made.append(element("div", "attempts", ...(tabs.length > 1 ? tabs : [])), view);
    (tabs[attempts.findIndex(({ attempt }) => attempt === row.shown)] ?? tabs[0])?.click();
  };
  made.addEventListener("toggle", fill, { once: true });
  return made;
}

/**
 * @param {typeof rows} chosen
 * @returns {void}
 */
function list(chosen) {
  [matching, shown] = [chosen, 0];
  byId("rows").replaceChildren();
  showMore();
}

/** @returns {void} */
function showMore() {
  byId("rows").append(...matching.slice(shown, shown + PAGE).map(rowView));
  shown = Math.min(shown + PAGE, matching.length);
  byId("more").hidden = shown === matching.length;
  byId("count").textContent = `${shown} of ${matching.length} shown`;
}

/** @returns {void} */
function applyFilters() {
  const wanted = search.value.trim().toLowerCase();
  const inJson = JSON.stringify(wanted).slice(1, -1).replaceAll("<", "\\u003c");
  const holds = (/** @type {typeof rows[0]} */ row) =>
    [row.id, row.title, row.summary, ...row.labels].join(" ").toLowerCase().includes(wanted) ||
    byId(`details-${row.index}`).textContent.toLowerCase().includes(inJson);
  list(rows.filter((row) => (!filter || row.state === filter || (filter === "flaky" && row.flaky)) && holds(row)));
}

/** @returns {void} */
function drawSummary() {
  const { report, gate, comparison } = run;
  byId("about").textContent = ["rook", ...run.about].join(" · ");
  byId("headline").textContent = report.headline;
  byId("figures").append(...run.figures.map((figure) => element("li", "", figure)));
  if (report.reason) byId("alerts").append(element("p", "alert unverified", `Halted: ${report.reason}`));
    for (const warning of report.warnings ?? []) byId("alerts").append(element("p", "alert unverified", warning));
  if (gate) byId("alerts").append(element("p", `alert ${gate.passed ? "pass" : "fail"}`, gate.sentence));
  const causes = report.clusters.slice(0, 12).map(({ kind, why, cause, remedy, fault, scenarios }) => {
    const root = cause ? `${cause} (at fault: the ${fault}). ${remedy}` : "";
    const text = element("div", "", why, ...links(scenarios.map(({ scenario_id }) => scenario_id)), element("div", "soft", root));
    return element("div", "cause", badge(kind === "unverifiable" ? "unverified" : "fail", kind), text);
  });
  const others = report.clusters.length - causes.length;
  byId("causes").append(...causes, others ? element("p", "soft", `and ${others} more causes`) : "");
  byId("causes").hidden = causes.length === 0;
  if (!comparison) return;
  const tone = (/** @type {string} */ name) => ({ "newly failing": "fail", fixed: "pass" })[name] ?? "unverified";
  const changes = comparison.lists
    .filter(([, ids]) => ids.length)
    .map(([name, ids]) => element("div", "cause", badge(tone(name), `${ids.length} ${name}`), element("div", "", ...links(ids))));
  const sentences = comparison.sentences.map((sentence) => element("p", "soft", sentence));
  byId("comparison").append(element("h2", "", `Against ${comparison.baseline}`), ...changes, ...sentences);
  byId("comparison").hidden = false;
}

/** @returns {void} */
function drawFilters() {
  const count = (/** @type {string} */ state) => rows.filter((row) => !state || row.state === state || (state === "flaky" && row.flaky)).length;
  for (const state of ["pass", ...order.slice(0, -1)].filter(count)) {
    byId("share").appendChild(element("div", state)).style.flexGrow = String(count(state));
  }
  const choose = (/** @type {string} */ state) =>
    button("", `${STATES[state] ?? (state ? "Flaky" : "All")} ${count(state)}`, (pressed) => {
      pressAlone(pressed);
      filter = state;
      applyFilters();
    });
  const all = choose("");
  byId("filters").append(all, ...[...order, "flaky"].filter(count).map(choose));
  all.click();
}

const timings = planned.flatMap((row) => row.attempts);
const timeline = () => drawTimeline(/** @type {HTMLCanvasElement} */ (byId("timeline")), byId("phases"), timings);
drawSummary();
drawFilters();
byId("latency").append(latencyChart(timings));
timeline();
addEventListener("resize", timeline);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", timeline);
search.addEventListener("input", applyFilters);
byId("more").addEventListener("click", showMore);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
