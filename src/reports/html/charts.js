"use strict";
// The report's two charts, and the one way in which its elements are made.

/**
 * @typedef {[phase: string, from: number, to: number]} Span
 * @typedef {{slot: number, spans: Span[], ms: number | null}} Timing
 */

/** @type {Record<string, string>} */
const PHASES = { agent: "agent", polling: "polling", back_off: "back-off or queue", lease: "lease", judge: "judge", setup: "set-up" };

/**
 * Children that are strings become text, never markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {number} ms
 * @returns {string}
 */
function duration(ms) {
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 * @returns {Element}
 */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

/**
 * @param {Timing[]} timings
 * @returns {Element}
 */
function latencyChart(timings) {
  const latencies = timings.flatMap(({ ms }) => (ms === null ? [] : [ms]));
  if (latencies.length === 0) return element("p", "soft", "No conversation was answered.");
  const longest = latencies.reduce((a, b) => Math.max(a, b), 1);
  const unit = 10 ** Math.floor(Math.log10(longest));
  const top = unit * ([1.2, 2, 4, 6, 8].find((round) => round * unit > longest) ?? 12);
  const counts = Array.from({ length: 40 }, () => 0);
  latencies.forEach((ms) => (counts[Math.floor((ms / top) * counts.length)] += 1));
  const most = Math.max(...counts);
  const bars = counts.map((count, n) => {
    const height = count && Math.max(2, (140 * count) / most);
    const label = `${count} from ${duration((top * n) / counts.length)}`;
    return shape("rect", { x: 40 + 12 * n, y: 150 - height, width: 10, height, rx: 1.5 }, shape("title", {}, label));
  });
  const ticks = [0, 1, 2, 3, 4].map((n) =>
    shape("text", { x: 40 + 120 * n, y: 168, "text-anchor": n === 4 ? "end" : "middle" }, n ? duration((top * n) / 4) : "0"),
  );
  const axes = [shape("path", { class: "grid", d: "M40 10H520M40 150H520" }), shape("text", { x: 34, y: 14, "text-anchor": "end" }, `${most}`)];
  const label = "How many conversations took each span of time";
  return shape("svg", { viewBox: "0 0 525 175", class: "agent", role: "img", "aria-label": label }, ...axes, ...bars, ...ticks);
}

/**
 * Judging holds no slot, so it has a lane of its own below the others.
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} legend
 * @param {Timing[]} timings
 * @returns {void}
 */
function drawTimeline(canvas, legend, timings) {
  const spans = timings.flatMap(({ slot, spans }) => spans.map(([phase, from, to]) => ({ slot, phase, from, to })));
  const end = spans.reduce((last, { to }) => Math.max(last, to), 1);
  const slots = spans.reduce((most, { slot }) => Math.max(most, slot + 1), 1);
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const judging = spans.some(({ phase }) => phase === "judge") ? height / 10 : 0;
  const lane = (height - judging) / slots;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const keys = Object.entries(PHASES).flatMap(([phase, name]) => {
    const own = spans.filter((span) => span.phase === phase);
    if (!pen || own.length === 0) return [];
    pen.fillStyle = style.getPropertyValue(`--${phase}`);
    for (const { slot, from, to } of own) {
      const [y, tall] = phase === "judge" ? [height - judging, judging] : [slot * lane, lane > 4 ? lane - 2 : lane];
      pen.fillRect((from / end) * width, y, Math.max(0.5, ((to - from) / end) * width - 1), tall);
    }
    return [element("span", `key ${phase}`, `${name} ${duration(own.reduce((sum, { from, to }) => sum + to - from, 0))}`)];
  });
  const scale = spans.length ? `${slots} ${slots === 1 ? "slot" : "slots"} over ${duration(end)}` : "No timings were recorded.";
  legend.replaceChildren(...keys, element("span", "soft scale", scale));
}

/* exported latencyChart, drawTimeline */
