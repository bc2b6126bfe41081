// The viewer's pages across runs: their list with the trends, one scenario's history, and the marks on the judge's grades.

/**
 * @typedef {{key: string, agent: string, error?: string, id: string, name: string, created: string, profile: string, suites?: string[],
 *   live: boolean, incomplete: boolean, partial: boolean, regraded: boolean, replayed: boolean, sentence: string,
 *   p50: number | null, p95: number | null, cost: number | null, cost_text: string | null,
 *   totals: {planned: number, unrunnable: number, passed: number, failed: number, pass_rate: number | null}}} ListedRun
 * @typedef {{key: string, id: string, name: string, created: string, profile: string, title: string, definition: string, badge: Badge,
 *   score: string, summary: string, latency: string | null, cost: string | null}} PastResult
 * @typedef {{change: {scenario_id: string, profile_id: string, flips: number, runs: number, passes: number},
 *   since: {key: string, label: string, created: string}}} Unsteady
 * @typedef {{count: number, first: Unsteady[]}} UnsteadyList
 */

const RUNS_SHOWN = 50;
const TREND_RUNS = 60;
const UNSTEADY_SHOWN = 10;

/** @param {string} created @returns {string} */
const dateOf = (created) => (Date.parse(created) ? new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : created);

/** @param {string} created @returns {string} */
const shortDate = (created) => new Date(created).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hour12: false });

/** Only all reads as 100%, and only none as 0%. @param {number} share @returns {string} */
const percent = (share) => `${share > 0 && share < 1 ? Number(Math.min(99.9, Math.max(0.1, share * 100)).toFixed(1)) : share * 100}%`;

/** @param {ListedRun} run @returns {string} */
const seriesOf = ({ agent, profile, suites = [] }) => [agent, ...suites, profile].join(" / ");

/** Whether it asked the agent and its model every scenario, so that its figures can stand beside another's. @param {ListedRun} run @returns {boolean} */
const isWhole = (run) => !(run.error || run.incomplete || run.partial || run.regraded || run.replayed);

/** @param {ListedRun[]} runs From the oldest. @returns {HTMLElement} */
function trendsView(runs) {
  const settled = runs.filter(isWhole);
  const names = [...new Set(settled.map(seriesOf).reverse())];
  const charts = element("div", "trends");
  const note = element("p", "soft");
  const menu = having(document.createElement("select"), { "aria-label": "Agent and profile", "data-key": "series" });
  menu.append(...names.map((name) => new Option(name, name, false, name === place("series"))));
  const draw = () => {
    const all = runs.filter((run) => !run.error && (!names.length || seriesOf(run) === menu.value));
    const own = all.filter(isWhole).slice(-TREND_RUNS);
    const others = all.filter((run) => !isWhole(run)).length;
    const older = all.length - others - own.length;
    const leftOut = others ? ` It leaves out ${counted(others, "run")} that ${others === 1 ? "was" : "were"} partial, unfinished, replayed or only graded again.` : "";
    note.textContent = `Each chart has ${counted(own.length, "whole run")}, from the oldest${older ? `; ${older} more are older still` : ""}.${leftOut}`;
    const line = (/** @type {string} */ name, /** @type {string} */ tone, /** @type {(run: ListedRun) => number | null} */ value) => ({
      name,
      tone,
      points: own.map((run) => ({ value: value(run) ?? null, label: run.name || shortDate(run.created), title: `${run.name || run.id}, ${run.sentence}`, href: address({ run: run.key }, "#") })),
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
  return having(element("section", "", element("div", "tools", element("h2", "", "Trends"), names.length ? menu : ""), charts, note), { id: "trends" });
}

/** @param {ListedRun} run @returns {Badge} */
function runBadge({ error, live, incomplete, totals }) {
  if (error) return { tone: "error", text: "Unreadable" };
  if (live) return { tone: "agent", text: "Running" };
  if (totals.failed) return { tone: "fail", text: "Fail" };
  if (incomplete) return { tone: "unverified", text: "Incomplete" };
  return totals.passed === totals.planned + totals.unrunnable ? { tone: "pass", text: "Pass" } : { tone: "unverified", text: "Unable to Verify" };
}

/** The ticks are in the address, so that Back finds them. @param {ListedRun[]} runs From the oldest. @returns {HTMLElement} */
function runsView(runs) {
  const chosen = new Set(place("ticked").split(",").filter((key) => runs.some((run) => run.key === key)));
  const inOrder = () => runs.map(({ key }) => key).filter((key) => chosen.has(key));
  const compare = having(button("", () => (location.hash = address({ compare: inOrder().join(",") }, "#"))), { "data-key": "compare" });
  const bar = element("div", "compare", compare);
  const showChoice = () => {
    bar.classList.toggle("held", chosen.size > 0);
    compare.textContent = chosen.size < 2 ? `Tick ${chosen.size ? "another run" : "two runs"} to compare them` : `Compare ${chosen.size} runs`;
    compare.toggleAttribute("disabled", chosen.size < 2);
  };
  const row = (/** @type {ListedRun} */ run) => {
    const label = run.name || run.id || run.key;
    const tick = having(document.createElement("input"), { type: "checkbox", "aria-label": `Compare ${label}`, "data-key": run.key });
    tick.checked = chosen.has(run.key);
    tick.addEventListener("change", () => {
      chosen[tick.checked ? "add" : "delete"](run.key);
      go({ ticked: inOrder().join(",") }, true);
      showChoice();
    });
    const kinds = [run.partial && "partial", run.regraded && "graded again", run.replayed && "replayed"].flatMap((kind) => (kind ? element("span", "chip", kind) : []));
    const result = element("span", "", badge(runBadge(run)), " ", run.error ?? run.sentence, " ", ...kinds);
    const latency = typeof run.p50 === "number" ? duration(run.p50) : "-";
    return [element("span", "", tick, link(label, { run: run.key }, "#")), run.error ? "-" : dateOf(run.created), run.profile ?? "-", result, latency, run.cost_text ?? "-"];
  };
  showChoice();
  const shown = Number(place("runs")) || RUNS_SHOWN;
  const rows = runs.slice(-shown).reverse().map(row);
  const more = runs.length > shown ? [having(link(`Show older runs (${runs.length - shown} more)`, { runs: shown + 4 * RUNS_SHOWN }), { class: "onward" })] : [];
  const list = table(["run", "started", "profile", "result", "p50", "cost"], rows);
  return having(section("Runs", list, ...more, bar), { id: "runs" });
}

/** @returns {Promise<HTMLElement[]>} */
async function unsteadyViews() {
  /** @type {{runs_searched: number, agents: {agent: string, flaky: UnsteadyList, broken: UnsteadyList}[]}} */
  const { runs_searched: searched, agents } = await api("unsteady");
  const list = (/** @type {"flaky" | "broken"} */ kind, /** @type {string} */ title, /** @type {string} */ note, /** @type {string} */ column, /** @type {(own: Unsteady) => Child} */ cell) => {
    const rows = agents.flatMap((of) =>
      of[kind].first.map((own) => {
        const { scenario_id: id, profile_id: profile, passes, runs } = own.change;
        return [link(id, { agent: of.agent, history: id, profile }, "#"), profile, cell(own), `${passes} of ${runs}`];
      }),
    );
    const count = agents.reduce((sum, of) => sum + of[kind].count, 0);
    const shown = place("all") === kind ? rows : rows.slice(0, UNSTEADY_SHOWN);
    const more = shown.length < rows.length ? having(link(`Show ${rows.length < count ? `the first ${rows.length} of` : "all"} ${count}`, { all: kind }), { class: "onward" }) : "";
    const cut = !more && shown.length < count ? element("p", "soft", `These are the first ${shown.length} of ${count}.`) : "";
    const found = count ? table(["scenario", "profile", column, "runs passed"], shown) : element("p", "", "None.");
    return having(section(title, element("p", "soft", `${note}, in the last ${searched} runs.`), found, more, cut), { id: kind });
  };
  const since = (/** @type {Unsteady} */ { change, since: run }) => element("span", "", link(run.label, { run: run.key, scenario: change.scenario_id }, "#"), `, ${dateOf(run.created)}`);
  return [
    list("broken", "Failing since", "The scenarios that passed, and have failed ever since one run", "since", since),
    list("flaky", "Flaky", "The scenarios that went back and forth between Pass and Fail, from run to run or among the repeats of one, while the test stayed the same", "flips", ({ change }) => `${change.flips}`),
  ];
}

/** @returns {Promise<View>} */
async function overview() {
  const heading = element("h1", "");
  const trends = element("div", "");
  const unsteady = element("div", "");
  const list = element("div", "");
  let drawn = "";
  const refresh = async () => {
    /** @type {{workspace: string, runs: ListedRun[]}} */
    const { workspace, runs } = await api("runs");
    if (drawn === JSON.stringify(runs)) return;
    drawn = JSON.stringify(runs);
    runs.sort((a, b) => Date.parse(a.created) - Date.parse(b.created) || 0);
    heading.textContent = `${counted(runs.length, "run")} in ${workspace}`;
    keepingFocus(() => {
      trends.replaceChildren(runs.length ? trendsView(runs) : element("p", "", ...sentence("Start one with `rook run`, and it will appear here.")));
      list.replaceChildren(runs.length ? runsView(runs) : "");
    });
    showUnsteady().catch(() => {});
  };
  const showUnsteady = async () => {
    const views = await unsteadyViews();
    keepingFocus(() => unsteady.replaceChildren(...(drawn === "[]" ? [] : views)));
  };
  await refresh();
  return { node: element("div", "", heading, trends, list, unsteady), title: "Runs", refresh, arrive: async () => void showUnsteady().catch(() => {}) };
}

/** @returns {Promise<View>} */
async function historyPage() {
  const scenario = place("history");
  /** @type {{runs_searched: number, results: PastResult[]}} */
  const { runs_searched: searched, results: ofAll } = await api("history", { agent: place("agent"), scenario });
  // Two profiles are two agents, or two models, so their results are never mixed.
  const profiles = [...new Set(ofAll.map((own) => own.profile))];
  const profile = profiles.includes(place("profile")) ? place("profile") : profiles[0];
  const results = ofAll.filter((own) => own.profile === profile);
  const others = element("div", "links related", ...profiles.filter((own) => own !== profile).map((own) => link(`Through ${own}`, { profile: own })));
  const open = (/** @type {Child} */ text, /** @type {PastResult} */ { key }) => link(text, { run: key, scenario }, "#");
  const block = (/** @type {PastResult} */ own) => having(open("", own), { class: own.badge.tone, title: `${own.name || own.id}: ${own.badge.text}`, tabindex: -1 });
  const strip = having(element("div", "strip", ...results.map(block).reverse()), { "aria-hidden": "true" });
  const row = (/** @type {PastResult} */ own, /** @type {number} */ n) => {
    const isRedefined = n + 1 < results.length && results[n + 1].definition !== own.definition;
    const result = element("span", "", badge(own.badge), " ", isRedefined ? element("span", "chip", "test changed") : "", ...sentence(own.summary));
    return [open(own.name || own.id, own), dateOf(own.created), result, own.score, own.latency ?? "-", own.cost ?? "-"];
  };
  const passes = results.filter((own) => own.badge.tone === "pass").length;
  const heading = element("h1", "", `${scenario} passed in ${passes} of ${counted(results.length, "run")}.`);
  const list = section("From the newest", table(["run", "started", "result", "attempts passed", "latency", "cost"], results.map(row)));
  const about = element("p", "soft about", [results[0]?.title, profile && `profile ${profile}`, `the last ${searched} runs, without those replayed or only graded again`].filter(Boolean).join(" · "));
  return { node: element("div", "", others, about, heading, strip, list), title: scenario };
}

/** @returns {Promise<View>} */
async function marksPage() {
  const node = element("div", "");
  const draw = async () => {
    /** @type {{file: string, marks: {question: string, source: {run: string, scenario: string, attempt: number} | null, criterion: string, reply: string, label: string, is_right: boolean}[]}} */
    const { file, marks } = await api("marks");
    const rows = marks.map(({ question, source, criterion, reply, label, is_right: isRight }) => [
      source ? link(source.scenario, { run: source.run, scenario: source.scenario, attempt: source.attempt }, "#") : "-",
      element("span", "", criterion),
      element("span", "", reply),
      label === "pass" ? "holds" : "does not hold",
      badge(isRight ? { tone: "pass", text: "right" } : { tone: "fail", text: "wrong" }),
      button("Remove", () => saveMark({ question }).then(draw, (error) => node.prepend(element("p", "alert unverified", ...sentence(`Not removed: ${error}`))))),
    ]);
    const how = marks.length ? `\`rook judge calibrate ${file}\` scores a judge on them.` : "Open a scenario that a judge decided, and say whether the judge was right.";
    const list = marks.length ? element("section", "", table(["scenario", "statement", "reply", "you say it", "the judge was", ""], rows)) : "";
    node.replaceChildren(element("h1", "", `${counted(marks.length, "mark")} on the judge's grades`), element("p", "soft", ...sentence(how)), list);
  };
  await draw();
  return { node, title: "Marks" };
}
