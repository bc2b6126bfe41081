// The pages of `rook ui`, chosen by the address: all runs, one scenario's history, a run, or a comparison.

/**
 * @typedef {{key: string, agent: string, error?: string, id: string, name: string, created: string, profile: string, live: boolean,
 *   incomplete: boolean, regraded: boolean, replayed: boolean, sentence: string, p50: number | null, p95: number | null, cost: number | null, cost_text: string | null,
 *   totals: {planned: number, unrunnable: number, passed: number, failed: number, pass_rate: number | null}}} ListedRun
 * @typedef {{key: string, id: string, name: string, created: string, profile: string, title: string, definition: string, badge: Badge,
 *   score: string, summary: string, ms: number | null, cost_text: string | null}} PastResult
 * @typedef {{node: HTMLElement, title: string, arrive?: () => Promise<void>, refresh?: () => Promise<boolean>}} View
 *   `refresh` says whether there may be more to come.
 */

const RUNS_SHOWN = 50;
const TREND_RUNS = 60;

/** @param {string} name @param {Record<string, string | number>} query @param {RequestInit} [options] @returns {Promise<any>} */
async function api(name, query = {}, options = {}) {
  const keys = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  const response = await fetch(`api/${name}?${keys}`, options).catch(() => Promise.reject("`rook ui` is not running"));
  const body = await response.json().catch(() => ({ error: response.statusText }));
  return response.ok ? body : Promise.reject(body.error);
}

/** @param {string} created @returns {string} */
const dateOf = (created) => (Date.parse(created) ? new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : created);

/** Only all reads as 100%, and only none as 0%. @param {number} share @returns {string} */
const percent = (share) => `${share > 0 && share < 1 ? Number(Math.min(99.9, Math.max(0.1, share * 100)).toFixed(1)) : share * 100}%`;

/** @param {ListedRun} run @returns {string} */
const seriesOf = ({ agent, profile }) => `${agent} / ${profile}`;

/** @param {ListedRun[]} runs From the oldest. @returns {HTMLElement} */
function trendsView(runs) {
  const settled = runs.filter((run) => !run.error && !run.incomplete && !run.regraded && !run.replayed);
  const names = [...new Set(settled.map(seriesOf).reverse())];
  const charts = element("div", "trends");
  const menu = having(document.createElement("select"), { "aria-label": "Agent and profile", "data-key": "series" });
  menu.append(...names.map((name) => new Option(name, name, false, name === place("series"))));
  const draw = () => {
    const own = settled.filter((run) => seriesOf(run) === menu.value).slice(-TREND_RUNS);
    const line = (/** @type {string} */ name, /** @type {string} */ tone, /** @type {(run: ListedRun) => number | null} */ value) => ({
      name,
      tone,
      points: own.map((run) => ({ value: value(run) ?? null, title: `${run.name || run.id}, ${run.sentence}`, href: address({ run: run.key }, "#") })),
    });
    const ofAll = line("of all scenarios", "setup", ({ totals }) => totals.passed / (totals.planned + totals.unrunnable || 1));
    charts.replaceChildren(
      trendChart("Pass rate", [ofAll, line("of those decided", "pass", (run) => run.totals.pass_rate)], percent, 1),
      trendChart("Latency", [line("p95", "polling", (run) => run.p95), line("p50", "agent", (run) => run.p50)], duration),
      trendChart("Cost of a run", [line("cost", "judge", (run) => run.cost)], (cost) => String(Number(cost.toPrecision(3)))),
    );
  };
  menu.addEventListener("change", () => {
    go({ series: menu.value }, true);
    draw();
  });
  draw();
  return having(element("section", "", element("div", "tools", element("h2", "", "Trends"), names.length ? menu : ""), charts), { id: "trends" });
}

/** @param {ListedRun} run @returns {Badge} */
function runBadge({ error, live, incomplete, totals }) {
  if (error) return { tone: "error", text: "Unreadable" };
  if (live) return { tone: "agent", text: "Running" };
  if (totals.failed) return { tone: "fail", text: "Fail" };
  if (incomplete) return { tone: "unverified", text: "Incomplete" };
  return totals.passed === totals.planned + totals.unrunnable ? { tone: "pass", text: "Pass" } : { tone: "unverified", text: "Unable to Verify" };
}

/** @param {ListedRun[]} runs From the oldest. @param {Set<string>} chosen @returns {HTMLElement} */
function runsView(runs, chosen) {
  const inOrder = () => runs.map(({ key }) => key).filter((key) => chosen.has(key));
  const compare = having(button("", () => (location.hash = address({ compare: inOrder().join(",") }, "#"))), { "data-key": "compare" });
  const showChoice = () => {
    compare.textContent = chosen.size < 2 ? "Tick two runs to compare them" : `Compare ${chosen.size} runs`;
    compare.toggleAttribute("disabled", chosen.size < 2);
  };
  const row = (/** @type {ListedRun} */ run) => {
    const label = run.name || run.id || run.key;
    const tick = having(document.createElement("input"), { type: "checkbox", "aria-label": `Compare ${label}`, "data-key": run.key });
    tick.checked = chosen.has(run.key);
    tick.addEventListener("change", () => {
      chosen[tick.checked ? "add" : "delete"](run.key);
      showChoice();
    });
    const result = element("span", "", badge(runBadge(run)), " ", run.error ?? run.sentence, run.regraded ? " (graded again)" : "", run.replayed ? " (replayed)" : "");
    const latency = typeof run.p50 === "number" ? duration(run.p50) : "-";
    return [element("span", "", tick, link(label, { run: run.key }, "#")), run.error ? "-" : dateOf(run.created), run.profile ?? "-", result, latency, run.cost_text ?? "-"];
  };
  showChoice();
  const shown = Number(place("runs")) || RUNS_SHOWN;
  const rows = runs.slice(-shown).reverse().map(row);
  const more = runs.length > shown ? [having(link("Show older runs", { runs: shown + 4 * RUNS_SHOWN }), { class: "onward" })] : [];
  const list = table(["run", "started", "profile", "result", "p50", "cost"], rows);
  return having(element("section", "", element("div", "tools", element("h2", "", "Runs"), compare), list, ...more), { id: "runs" });
}

/** @returns {Promise<HTMLElement>} */
async function flakiestView() {
  /** @type {{runs_searched: number, agents: {agent: string, scenarios: {scenario_id: string, profile_id: string, flips: number, runs: number, passes: number}[]}[]}} */
  const { runs_searched: searched, agents } = await api("flakiest");
  const rows = agents.flatMap(({ agent, scenarios }) =>
    scenarios.map((own) => [link(own.scenario_id, { agent, history: own.scenario_id }, "#"), own.profile_id, `${own.flips}`, `${own.passes} of ${own.runs}`]),
  );
  const note = rows.length ? "A flip is a change between Pass and Fail while the test stayed the same." : "No scenario changed between Pass and Fail.";
  const list = rows.length ? table(["scenario", "profile", "flips", "runs passed"], rows) : "";
  return having(section("The flakiest scenarios", element("p", "soft", `In the last ${searched} runs. ${note}`), list), { id: "flakiest" });
}

/** @returns {Promise<View>} */
async function overview() {
  const heading = element("h1", "");
  const trends = element("div", "");
  const flakiest = element("div", "");
  const list = element("div", "");
  const chosen = new Set();
  let drawn = "";
  const refresh = async () => {
    /** @type {{workspace: string, runs: ListedRun[]}} */
    const { workspace, runs } = await api("runs");
    if (drawn === JSON.stringify(runs)) return true;
    drawn = JSON.stringify(runs);
    runs.sort((a, b) => Date.parse(a.created) - Date.parse(b.created) || 0);
    heading.textContent = `${runs.length} ${runs.length === 1 ? "run" : "runs"} in ${workspace}`;
    keepingFocus(() => {
      trends.replaceChildren(runs.length ? trendsView(runs) : element("p", "", "Start one with `rook run`, and it will appear here."));
      list.replaceChildren(runs.length ? runsView(runs, chosen) : "");
    });
    flakiestView().then((view) => keepingFocus(() => flakiest.replaceChildren(runs.length ? view : "")), () => {});
    return true;
  };
  await refresh();
  return { node: element("div", "", heading, trends, list, flakiest), title: "Runs", refresh };
}

/** @returns {Promise<View>} */
async function historyPage() {
  const scenario = place("history");
  /** @type {{runs_searched: number, results: PastResult[]}} */
  const { runs_searched: searched, results } = await api("history", { agent: place("agent"), scenario });
  const open = (/** @type {Child} */ text, /** @type {PastResult} */ { key }) => link(text, { run: key, scenario }, "#");
  const block = (/** @type {PastResult} */ own) => having(open("", own), { class: own.badge.tone, title: `${own.name || own.id}: ${own.badge.text}`, tabindex: -1 });
  const strip = having(element("div", "strip", ...results.map(block).reverse()), { "aria-hidden": "true" });
  const row = (/** @type {PastResult} */ own, /** @type {number} */ n) => {
    const isRedefined = n + 1 < results.length && results[n + 1].definition !== own.definition;
    const result = element("span", "", badge(own.badge), " ", isRedefined ? element("span", "chip", "test changed") : "", own.summary);
    return [open(own.name || own.id, own), dateOf(own.created), own.profile, result, own.score, own.ms === null ? "-" : duration(own.ms), own.cost_text ?? "-"];
  };
  const passes = results.filter((own) => own.badge.tone === "pass").length;
  const heading = element("h1", "", `${scenario} passed in ${passes} of ${results.length} ${results.length === 1 ? "run" : "runs"}.`);
  const list = section("From the newest", table(["run", "started", "profile", "result", "attempts passed", "latency", "cost"], results.map(row)));
  const about = element("p", "soft about", [results[0]?.title, `looked for in the last ${searched} runs`].filter(Boolean).join(" · "));
  return { node: element("div", "", about, heading, strip, list), title: scenario };
}

/** Links to this run beside the one before it. @param {HTMLElement} holder @returns {Promise<void>} */
async function offerComparison(holder) {
  /** @type {{runs: ListedRun[]}} */
  const { runs } = await api("runs");
  const at = runs.findIndex(({ key }) => key === place("run"));
  const earlier = runs.slice(0, Math.max(at, 0)).filter((run) => seriesOf(run) === seriesOf(runs[at])).at(-1);
  if (!earlier) return;
  const against = place("against") ? "" : link("Mark what changed since the run before", { run: runs[at].key, against: earlier.key }, "#");
  holder.append(against, link("Put the two side by side", { compare: `${earlier.key},${runs[at].key}` }, "#"));
}

/** @returns {Promise<View>} */
async function listingPage() {
  const subject = { run: place("run"), against: place("against"), compare: place("compare") };
  /** @type {Source} */
  const source = {
    rows: (query) => api("rows", { ...subject, ...query }),
    attempts: (scenario) => api("attempts", { ...subject, scenario }),
    historyLink: (id) => having(link("This scenario in other runs", { agent: subject.run.split("/")[0], history: id }, "#"), { class: "onward" }),
    async saveMark(of, isRight) {
      const body = JSON.stringify({ source: of, is_right: isRight });
      const { file, rows } = await api("mark", {}, { method: "POST", headers: { "content-type": "application/json" }, body });
      return `Saved. ${file} has ${rows} ${rows === 1 ? "row" : "rows"} for rook judge calibrate.`;
    },
  };
  /** @type {Summary} */
  const first = await api("summary", subject);
  const page = new Page(source, first);
  const others = element("div", "links related");
  if (subject.run) offerComparison(others).catch(() => {});
  const refresh = async () => {
    /** @type {Summary} */
    const summary = await api("summary", subject);
    keepingFocus(() => page.update(summary));
    if (!page.list.isInUse()) await page.list.load();
    return summary.live !== undefined;
  };
  const title = subject.run.split("/")[1] ?? "Comparison";
  return { node: element("div", "", others, page.node), title, arrive: () => page.list.arrive(), refresh: first.live && refresh };
}

/** Draws a part anew, and leaves the keyboard on the same control. @param {() => void} draw @returns {void} */
function keepingFocus(draw) {
  const identity = (/** @type {Element | null} */ own) => own?.getAttribute("data-key") ?? own?.getAttribute("href");
  const focused = document.activeElement;
  draw();
  if (focused?.isConnected || typeof identity(focused) !== "string") return;
  const controls = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("a:not([tabindex]), [data-key]"));
  [...controls].find((own) => identity(own) === identity(focused))?.focus({ preventScroll: true });
}

/** @type {{key: string, view?: View}} */
let current = { key: "none" };

/** Asks again for as long as this view is shown. A slow answer makes the pause longer. @param {View} view @returns {Promise<void>} */
async function keepFresh(view) {
  const lost = element("p", "alert unverified");
  for (let pause = 1000, goesOn = true; goesOn && view.refresh; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (current.view !== view) return;
    if (document.hidden) continue;
    const started = performance.now();
    try {
      goesOn = await view.refresh();
      lost.remove();
    } catch (error) {
      lost.textContent = `This page is out of date: ${error}`;
      view.node.prepend(lost);
    }
    pause = Math.max(1000, 4 * (performance.now() - started));
  }
}

followTheAddress(async () => {
  const key = JSON.stringify(["run", "against", "compare", "agent", "history", "runs"].map(place));
  if (key !== current.key) {
    const own = (current = { key, view: /** @type {View | undefined} */ (undefined) });
    const main = document.querySelector("main");
    main?.replaceChildren(element("p", "soft", "Loading…"));
    const make = place("run") || place("compare") ? listingPage : place("history") ? historyPage : overview;
    own.view = await make().catch((error) => ({ node: element("p", "alert unverified", `This cannot be shown: ${error}`), title: "Not found" }));
    if (current !== own) return;
    main?.replaceChildren(own.view.node);
    main?.focus({ preventScroll: true });
    document.title = `${own.view.title} · rook`;
    scrollTo(0, 0);
    keepFresh(own.view);
  }
  await current.view?.arrive?.();
});
