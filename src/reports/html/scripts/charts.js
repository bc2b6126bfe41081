// A run's two charts, and the line chart of a trend.

/**
 * @typedef {{top: number, counts: number[], phases: [string, number][], slots: number, stride: number,
 *   attempts: [slot: number, spans: [phase: string, from: number, to: number][]][]}} Timings
 * @typedef {{value: number | null, label: string, title: string, href: string}} Point
 */

/** @type {Record<string, string>} */
const PHASES = { agent: "agent", polling: "polling", back_off: "back-off or queue", lease: "lease", judge: "judge", setup: "set-up" };

/** The least number above `most` whose halves and quarters are round. @param {number} most @returns {number} */
function axisTop(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1.2, 2, 4, 6, 8].find((round) => round * unit >= most) ?? 12);
}

/** @param {string} text @param {number} x @param {number} y @param {string} [anchor] @returns {Element} */
function axisLabel(text, x, y, anchor = "middle") {
  return shape("text", { x, y, "text-anchor": anchor }, text);
}

/** @param {Timings} timings @returns {Element} */
function latencyChart({ top, counts }) {
  if (!counts.some(Boolean)) return element("p", "soft", "No conversation was answered.");
  const most = axisTop(Math.max(2, ...counts));
  const bars = counts.map((count, n) => {
    const height = count && Math.max(2, (140 * count) / most);
    const label = `${count} from ${duration((top * n) / counts.length)}`;
    return shape("rect", { x: 44 + 12 * n, y: 166 - height, width: 10, height, rx: 1.5 }, shape("title", {}, label));
  });
  const across = [0, 1, 2, 3, 4].map((n) => axisLabel(n ? duration((top * n) / 4) : "0", 44 + 120 * n, 184, n === 4 ? "end" : "middle"));
  const up = [0, most / 2, most].flatMap((count, n) => [
    shape("path", { class: "grid", d: `M44 ${166 - 70 * n}H524` }),
    axisLabel(count > 9999 ? `${count / 1000}k` : `${count}`, 38, 170 - 70 * n, "end"),
  ]);
  const titles = [axisLabel("conversations", 0, 12, "start"), axisLabel("the agent's time for one conversation", 284, 204)];
  const label = "How many conversations took each span of time";
  return shape("svg", { viewBox: "0 0 526 210", class: "agent wide", role: "img", "aria-label": label }, ...up, ...bars, ...across, ...titles);
}

/** @param {Timings} timings @returns {number} */
function timelineEnd({ attempts }) {
  return axisTop(attempts.flatMap(([, spans]) => spans).reduce((last, [, , to]) => Math.max(last, to), 1));
}

/** Judging holds no slot, so it has a lane of its own below the others. @param {HTMLCanvasElement} canvas @param {Timings} timings @returns {void} */
function drawTimeline(canvas, timings) {
  const { attempts, slots, phases } = timings;
  const spans = attempts.flatMap(([slot, own]) => own.map(([phase, from, to]) => ({ slot, phase, from, to })));
  const end = timelineEnd(timings);
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const judging = phases.some(([phase]) => phase === "judge") ? height / 10 : 0;
  const lane = (height - judging) / slots;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const style = getComputedStyle(canvas);
  for (const [name] of phases) {
    pen.fillStyle = style.getPropertyValue(`--${name}`);
    for (const { slot, from, to } of spans.filter(({ phase }) => phase === name)) {
      const [y, tall] = name === "judge" ? [height - judging, judging] : [slot * lane, lane > 4 ? lane - 2 : lane];
      pen.fillRect((from / end) * width, y, Math.max(0.5, ((to - from) / end) * width - 1), tall);
    }
  }
}

/** @param {Timings} timings @returns {HTMLElement} */
function timingCharts(timings) {
  const { phases, slots, stride } = timings;
  const canvas = having(document.createElement("canvas"), { role: "img", "aria-label": "Each slot's work over the run; the totals follow" });
  const theme = matchMedia("(prefers-color-scheme: dark)");
  const draw = () => (canvas.isConnected ? drawTimeline(canvas, timings) : theme.removeEventListener("change", draw));
  theme.addEventListener("change", draw);
  new ResizeObserver(draw).observe(canvas);
  const keys = phases.map(([phase, ms]) => element("span", `key ${phase}`, `${PHASES[phase]} ${duration(ms)}`));
  const sample = stride > 1 ? `; one attempt in ${stride} is drawn` : "";
  const scale = element("span", "soft scale", phases.length ? `${slots} ${slots === 1 ? "slot" : "slots"}${sample}` : "No timings were recorded.");
  const latency = having(section("Agent latency", latencyChart(timings)), { id: "latency" });
  const axis = (/** @type {string} */ name, /** @type {string[]} */ ticks) => element("div", `axis ${name}`, ...ticks.map((tick) => element("span", "", tick)));
  const across = axis("across", [0, 1, 2, 3, 4].map((n) => (n ? duration((timelineEnd(timings) * n) / 4) : "0")));
  const timeline = element("div", "timeline", axis("up", slots > 1 ? ["slot 0", `${slots - 1}`] : ["slot 0"]), canvas, across, axis("title", ["time since the run began"]));
  const legend = having(element("p", "", ...keys, scale), { id: "phases" });
  return element("div", "pair", latency, section("Where the time went", timeline, legend));
}

/**
 * One point for each run, from the oldest. The axis starts at zero, so that a small change looks small.
 * @param {string} title
 * @param {{name: string, tone: string, points: Point[]}[]} lines
 * @param {(value: number) => string} format
 * @param {number} [ceiling]
 * @returns {HTMLElement}
 */
function trendChart(title, lines, format, ceiling) {
  const values = lines.flatMap(({ points }) => points.flatMap(({ value }) => value ?? []));
  if (values.length === 0) return element("div", "", element("h3", "", title), element("p", "soft", "No run has this figure."));
  const top = ceiling ?? axisTop(Math.max(...values) || 1);
  const y = (/** @type {number} */ value) => 130 - (120 * value) / top;
  const grid = [0, top / 2, top].flatMap((value) => [
    shape("path", { class: "grid", d: `M56 ${y(value)}H340` }),
    shape("text", { x: 50, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const drawn = lines.map(({ tone, points }) => {
    const known = points.flatMap(({ value, ...rest }, n) => (value === null ? [] : { ...rest, value, x: 56 + (284 * (n + 0.5)) / points.length }));
    const dots = known.map(({ value, x, title: run, href }) =>
      shape("a", { href, tabindex: -1 }, shape("circle", { cx: x, cy: y(value), r: 3.5 }, shape("title", {}, `${run}: ${format(value)}`))),
    );
    return shape("g", { class: tone }, shape("polyline", { points: known.map(({ x, value }) => `${x},${y(value)}`).join(" ") }), ...dots);
  });
  const runs = lines[0].points;
  const named = runs.length > 3 ? [0, runs.length - 1] : [...runs.keys()];
  const ends = named.map((n) => {
    const label = runs[n].label.length > 16 ? `${runs[n].label.slice(0, 15)}…` : runs[n].label;
    return runs.length > 3 ? axisLabel(label, n ? 340 : 56, 148, n ? "end" : "start") : axisLabel(label, 56 + (284 * (n + 0.5)) / runs.length, 148);
  });
  const chart = shape("svg", { viewBox: "0 0 345 152", role: "img", "aria-label": `${title} of each run in the table below` }, ...grid, ...ends, ...drawn);
  const keys = lines.length > 1 ? lines.map(({ name, tone }) => element("span", `key ${tone}`, name)) : [];
  return element("div", "", element("h3", "", title), chart, ...keys);
}
