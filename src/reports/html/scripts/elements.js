"use strict";
// The one way in which elements are made, and the address that says where a reader is.

/**
 * @typedef {{tone: string, text: string}} Badge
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
