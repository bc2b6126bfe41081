"use strict";
// The one way in which elements are made, and the address that says where a reader is.

/**
 * @typedef {{tone: string, text: string}} Badge
 * @typedef {{label: string, value: string, note: string}} Tile
 * @typedef {{kind: string, text: string}} Words
 * @typedef {[from: number, to: number, tone: string]} Span
 * @typedef {Node | string} Child
 * @typedef {Record<string, string | number | null>} Changes
 */

/**
 * Children that are strings become text, never markup.
 * @param {string} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElement}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template {Element} T
 * @param {T} made
 * @param {Record<string, string | number>} attributes
 * @returns {T}
 */
function having(made, attributes) {
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...Child} children @returns {Element} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.append(...children);
  return having(made, attributes);
}

/** @param {Badge} badge @returns {HTMLElement} */
function badge({ tone, text }) {
  return element("span", `badge ${tone}`, text);
}

/**
 * One of rook's own sentences: names between backticks become code, and `[-old-]{+new+}` a change. What it quotes stays.
 * @param {string} text
 * @returns {Child[]}
 */
function sentence(text) {
  return text.split(/(`[^`\n]+`|\[-.*?-\]|\{\+.*?\+\}|"[^"\n]*"|(?<= )--[a-z][a-z-]{0,24})/s).map((piece, n) => {
    if (n % 2 === 0 || piece.startsWith('"')) return piece;
    if (piece.startsWith("-")) return element("span", "flag", piece);
    if (piece.startsWith("`")) return element("code", "", piece.slice(1, -1));
    return element(piece.startsWith("[") ? "del" : "ins", "", piece.slice(2, -2));
  });
}

/** @param {Words[]} runs @returns {Child[]} */
function changedWords(runs) {
  return runs.map(({ kind, text }) => (kind === "same" ? text : element(kind === "added" ? "ins" : "del", "", text)));
}

/** Finds `wanted` apart from case and the length of white space. @param {string} wanted @returns {RegExp | null} */
function searchFor(wanted) {
  const words = wanted.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  return words ? new RegExp(words, "i") : null;
}

/**
 * `text` with each of `marks` marked, and the first place of what the reader searched for. Where two overlap, the search shows.
 * @param {string} text
 * @param {Span[]} [marks]
 * @returns {Child[]}
 */
function marked(text, marks = []) {
  const found = searchFor(place("q"))?.exec(text);
  /** @type {Span[]} */
  const spans = found ? [[found.index, found.index + found[0].length, "hit"], ...marks] : marks;
  const edges = [...new Set([0, text.length, ...spans.flatMap(([from, to]) => [from, to])])].sort((a, b) => a - b);
  return edges.slice(1).map((end, n) => {
    const tone = spans.find(([from, to]) => from <= edges[n] && end <= to)?.[2];
    return tone ? element("mark", tone, text.slice(edges[n], end)) : text.slice(edges[n], end);
  });
}

/** Puts `children` in `parent`, and moves none that is in its place, since one that moves loses the keyboard. @param {Element} parent @param {Element[]} children @returns {void} */
function arrange(parent, children) {
  const wanted = new Set(children);
  [...parent.children].filter((child) => !wanted.has(child)).forEach((child) => child.remove());
  const anchor = children.find((child) => child.parentElement === parent && child.contains(document.activeElement));
  children.forEach((child, n) => {
    while (child === anchor && parent.children[n] !== child) parent.children[n].remove();
    if (parent.children[n] !== child) parent.insertBefore(child, parent.children[n] ?? null);
  });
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

/** @param {number} n @param {string} noun @returns {string} */
function counted(n, noun) {
  return `${n} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {Tile[]} all @returns {HTMLElement} */
function tilesView(all) {
  const tile = (/** @type {Tile} */ { label, value, note }) => element("div", "tile", element("dt", "", label), element("dd", "value", value), element("dd", "soft", note));
  return element("dl", "tiles", ...all.map(tile));
}

/** @param {string} text @param {(pressed: HTMLElement) => void} act @returns {HTMLElement} */
function button(text, act) {
  const made = element("button", "", text);
  made.addEventListener("click", () => act(made));
  return made;
}

/** @param {HTMLElement} pressed @returns {void} */
function pressAlone(pressed) {
  for (const own of pressed.parentElement?.querySelectorAll("button") ?? []) having(own, { "aria-pressed": String(own === pressed) });
}

/** @param {string} title @param {...Child} children @returns {HTMLElement} */
function section(title, ...children) {
  return element("section", "", element("h2", "", title), ...children);
}

/** On a narrow screen each row becomes a card, whose cells name their columns. @param {string[]} columns @param {Child[][]} rows @returns {HTMLElement} */
function table(columns, rows) {
  const cell = (/** @type {Child} */ content, /** @type {number} */ n) => {
    const made = having(element("td", "", content), { "data-column": columns[n] });
    made.classList.toggle("short", made.textContent.length < 26);
    return made;
  };
  const heading = element("thead", "", element("tr", "", ...columns.map((name) => element("th", "", name))));
  return element("table", "", heading, element("tbody", "", ...rows.map((row) => element("tr", "", ...row.map(cell)))));
}

/** @param {number} ms @returns {string} */
function duration(ms) {
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 && !Number.isInteger(ms) ? 1 : 0)} ms`;
}

/** What the address says after its `#`. @param {string} key @returns {string} */
function place(key) {
  return new URLSearchParams(location.hash.slice(1)).get(key) ?? "";
}

/** An address that differs from `base` by these keys. An empty value removes its key. @param {Changes} changes @returns {string} */
function address(changes, base = location.hash) {
  const keys = new URLSearchParams(base.slice(1));
  Object.entries(changes).forEach(([key, value]) => (value ? keys.set(key, String(value)) : keys.delete(key)));
  return `#${keys.toString().replace(/%2F/g, "/").replace(/%3A/g, ":").replace(/%2C/g, ",")}`;
}

/** @param {Child} text @param {Changes} changes @param {string} [base] @returns {HTMLElement} */
function link(text, changes, base) {
  return having(element("a", "", text), { href: address(changes, base) });
}

/** Notes where the reader has gone. With `replace`, Back passes over it. @param {Changes} changes @returns {void} */
function go(changes, replace = false) {
  if (replace) history.replaceState(history.state, "", address(changes));
  else history.pushState(null, "", address(changes));
}

/** Calls `show` now and at each Back, Forward or link, and returns to where the reader had scrolled. @param {() => Promise<void>} show @returns {void} */
function followTheAddress(show) {
  history.scrollRestoration = "manual";
  let arrivals = 0;
  const arrive = async () => {
    const top = history.state?.top;
    arrivals += 1;
    await show().finally(() => (arrivals -= 1));
    if (top !== undefined) scrollTo(0, top);
  };
  const noteScroll = () => arrivals || history.replaceState({ top: scrollY }, "");
  let pause = 0;
  addEventListener("scroll", () => {
    clearTimeout(pause);
    pause = setTimeout(noteScroll, 100);
  });
  addEventListener("click", noteScroll, { capture: true });
  addEventListener("popstate", arrive);
  arrive();
}
