// The list of scenarios. Its filter, search, length and open scenario are all in the address.

/**
 * @typedef {{key: string, text: string}} Mark
 * @typedef {{run: string, badge: Badge, facts: string, reply: Words[], calls: string}} Side
 * @typedef {{id: string, title: string, summary: string, badges: Badge[], marks: Mark[], facts: string, shown: number,
 *   sides?: Side[], hit?: string}} Row
 * @typedef {{from: number, matching: number, unsearched?: number, rows: Row[]}} Found
 * @typedef {{key: string, name: string, count: number}} Filter
 * @typedef {{filter: string, q: string, from: number, count: number, around: string}} RowQuery
 * @typedef {{rows: (query: RowQuery) => Promise<Found>,
 *   attempts: (id: string) => Promise<Attempt[]>, saveMark?: SaveMark, historyLink?: (id: string) => HTMLElement}} Source
 */

const PAGE = 100;
/** The keys of an address that say where in a list a reader is. */
const NOWHERE = { filter: null, q: null, from: null, count: null, scenario: null, attempt: null };

/** @param {Side} side @returns {HTMLElement} */
function sideView({ run, badge: result, facts, reply, calls }) {
  const heading = element("div", "soft", element("b", "", run), " ", badge(result), " ", facts);
  return element("div", "side", heading, element("div", "reply", ...changedWords(reply)), calls ? element("div", "name", ...sentence(calls)) : "");
}

/** @param {Row} row @returns {Child[]} */
function rowParts(row) {
  const marks = row.marks.filter(({ text }) => text).map(({ key, text }) => {
    const chip = link(text, { ...NOWHERE, filter: key });
    return having(chip, { class: `chip ${key.includes(":") ? "" : key}`, tabindex: -1 });
  });
  const hit = row.hit && !searchFor(place("q"))?.test(row.title) ? element("div", "soft found", ...marked(row.hit)) : "";
  const title = element("span", "title", ...marked(row.title), " ", ...marks, element("div", "soft why", ...sentence(row.summary)), hit);
  const name = element("span", "name id", row.id);
  if (row.sides) return [name, title, element("div", "sides", ...row.sides.map(sideView))];
  return [element("span", "badges", ...row.badges.map(badge)), name, title, element("span", "soft facts", row.facts)];
}

class ScenarioList {
  /** @param {Source} source @param {boolean} isComparison */
  constructor(source, isComparison) {
    this.source = source;
    this.isComparison = isComparison;
    this.filters = having(element("div", "choices"), { id: "filters", role: "group", "aria-label": "Filters" });
    this.search = having(document.createElement("input"), { id: "search", type: "search", placeholder: "Search (press /)", "aria-label": "Search ids, titles, tags, replies, calls and traces" });
    this.count = having(element("p", "soft"), { id: "count", role: "status" });
    this.rows = having(element("div", ""), { id: "rows" });
    this.earlier = button("Show earlier", () => this.extend(true));
    this.more = having(button("Show more", () => this.extend(false)), { id: "more" });
    this.earlier.hidden = this.more.hidden = true;
    const tools = element("div", "tools", element("h2", "", "Scenarios"), this.filters, this.search);
    this.node = having(element("section", "", tools, this.count, this.earlier, this.rows, this.more), { id: "scenarios" });
    /** The row that each element was drawn from, as JSON. @type {WeakMap<Element, string>} */
    this.drawn = new WeakMap();
    this.from = 0;
    /** How many of the rows belong to the list. Any others are kept because they are open. */
    this.listedRows = 0;
    /** The filter and search that the rows are of. @type {string | null} */
    this.listed = null;
    this.requests = 0;
    this.addressed = "";
    this.typing = 0;
    this.search.addEventListener("input", () => {
      go({ ...NOWHERE, filter: place("filter"), q: this.search.value }, place("q") !== "");
      clearTimeout(this.typing);
      // A search of the viewer reads every reply, so it waits for a pause.
      if (source.historyLink) this.typing = setTimeout(() => this.load(), 250);
      else this.load();
    });
  }

  /** It keeps each control that is there, so that an open menu stays open. @param {Summary} summary @returns {void} */
  setFilters({ filters, rows, has_more_filters: hasMore }) {
    const known = (/** @type {string} */ key) => [...this.filters.children].find((own) => own.getAttribute("data-key") === key);
    const choose = (/** @type {string} */ key) => {
      go({ ...NOWHERE, filter: key, q: place("q") });
      this.load();
    };
    const choice = (/** @type {Filter} */ { key, name, count }) => Object.assign(known(key) ?? having(button("", () => choose(key)), { "data-key": key }), { textContent: `${name} ${count}` });
    const menu = (/** @type {string} */ kind) => {
      const own = filters.filter(({ key }) => key.startsWith(`${kind}:`));
      const made = /** @type {HTMLSelectElement} */ (known(`${kind}:`) ?? having(document.createElement("select"), { "aria-label": `Filter by ${kind}`, "data-key": `${kind}:` }));
      made.onchange = () => choose(made.value);
      const option = (/** @type {string} */ value, /** @type {string} */ text, disabled = false) =>
        Object.assign([...made.options].find((old) => old.value === value) ?? new Option(text, value), { text, disabled });
      const rest = hasMore ? [option("more", "There are more; search for one by its name", true)] : [];
      arrange(made, [option("", `Any ${kind}`), ...own.map(({ key, name, count }) => option(key, `${name.slice(0, 80)} (${count})`)), ...rest]);
      return own.length ? [made] : [];
    };
    const plain = [{ key: "", name: "All", count: rows }, ...filters.filter(({ key }) => !key.includes(":"))];
    arrange(this.filters, [...plain.map(choice), ...menu("cause"), ...menu("tag")]);
    this.showFilter();
  }

  /** A link to a part of the list, which brings the list into view even if that part is shown already. @param {string} text @param {string} filter @returns {HTMLElement} */
  linkTo(text, filter) {
    const made = link(text, { ...NOWHERE, filter });
    made.addEventListener("click", async (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go({ ...NOWHERE, filter });
      this.search.value = this.addressed = "";
      await this.load();
      this.rows.querySelector("summary")?.focus({ preventScroll: true });
      this.node.scrollIntoView();
    });
    return made;
  }

  /** @returns {void} */
  showFilter() {
    const filter = place("filter");
    this.filters.querySelectorAll("button").forEach((own) => having(own, { "aria-pressed": String(own.dataset.key === filter) }));
    this.filters.querySelectorAll("select").forEach((own) => (own.value = [...own.options].some(({ value }) => value === filter) ? filter : ""));
  }

  /** Brings the list to what the address says. @returns {Promise<void>} */
  async arrive() {
    const id = place("scenario");
    const isNewList = this.listed !== this.wanted();
    const isFirst = this.listed === null;
    this.search.value = place("q");
    if (this.addressed !== id) this.rowOf(this.addressed)?.removeAttribute("open");
    if (isNewList || (id && !this.rowOf(id))) await this.load();
    if (id && !this.rowOf(id) && (place("filter") || place("q"))) {
      go({ filter: null, q: null }, true);
      return this.arrive();
    }
    const row = this.rowOf(id);
    this.addressed = id;
    if (id && !row) this.count.textContent = `There is no scenario ${id} here. ${this.count.textContent}`;
    if (row) {
      await this.open(row);
      row.querySelector("summary")?.focus({ preventScroll: true });
      row.scrollIntoView();
    } else if (isNewList && (place("filter") || place("q")) && !history.state) {
      if (!isFirst) this.rows.querySelector("summary")?.focus({ preventScroll: true });
      this.node.scrollIntoView();
    }
  }

  /** @returns {string} */
  wanted() {
    return JSON.stringify([place("filter"), place("q")]);
  }

  /** @param {string} id @returns {HTMLDetailsElement | undefined} */
  rowOf(id) {
    return this.shownRows().find((row) => row.dataset.id === id);
  }

  /** @returns {HTMLDetailsElement[]} */
  shownRows() {
    return /** @type {HTMLDetailsElement[]} */ ([...this.rows.children]);
  }

  /** `null` where a later request has overtaken it. @param {number} from @param {number} count @param {string} around */
  async ask(from, count, around) {
    const request = ++this.requests;
    if (place("q")) this.count.textContent = "Searching…";
    else if (this.listed !== this.wanted()) this.count.textContent = "Loading…";
    try {
      const found = await this.source.rows({ filter: place("filter"), q: place("q"), from, count, around });
      return request === this.requests ? found : null;
    } catch (error) {
      this.count.textContent = `The scenarios cannot be listed: ${error}`;
      return null;
    }
  }

  /** @returns {Promise<void>} */
  async load() {
    this.showFilter();
    const whole = (/** @type {string} */ key) => Math.max(0, Math.floor(Number(place(key))) || 0);
    const found = await this.ask(whole("from"), Math.min(whole("count") || PAGE, 2000), place("scenario"));
    if (!found) return;
    // A search leaves open what it still lists. So does any list for a row that was opened while it loaded.
    const isASearch = this.listed !== null && JSON.parse(this.listed)[0] === place("filter") && this.listed !== this.wanted();
    const staysOpen = (/** @type {HTMLDetailsElement} */ row) => row.open && (isASearch || row.dataset.id === place("scenario"));
    const wereOpen = new Set(this.shownRows().filter(staysOpen).map((row) => row.dataset.id));
    this.listed = this.wanted();
    this.from = found.from;
    this.rows.replaceChildren(...found.rows.map((row) => this.rowView(row)));
    this.listedRows = found.rows.length;
    this.showCount(found);
    const isTheOnlyHit = found.matching === 1 && found.rows[0]?.hit && !place("scenario");
    await Promise.all(this.shownRows().filter((row) => isTheOnlyHit || wereOpen.has(row.dataset.id)).map((row) => this.open(row)));
  }

  /**
   * Brings the rows up to date where they stand. One that is open stays, though it may no longer belong here.
   * @returns {Promise<boolean>} `false` if the reader asked for something else meanwhile.
   */
  async refresh() {
    const request = this.requests;
    const shown = new Map(this.shownRows().map((row) => [row.dataset.id, row]));
    const query = { filter: place("filter"), q: place("q"), from: this.from, count: Math.max(PAGE, Number(place("count")) || 0), around: "" };
    const found = await this.source.rows(query);
    const left = [...shown.values()].filter((row) => row.open && !found.rows.some(({ id }) => id === row.dataset.id));
    const ask = (/** @type {HTMLElement} */ { dataset: { id = "" } }) => this.source.rows({ filter: "", q: "", from: 0, count: 0, around: id }).then(({ rows }) => rows.filter((row) => row.id === id));
    const kept = (await Promise.all(left.map(ask))).flat();
    if (request !== this.requests || this.listed !== this.wanted()) return false;
    const current = (/** @type {Row} */ row) => {
      const known = shown.get(row.id);
      if (known && this.drawn.get(known) !== JSON.stringify(row)) this.redraw(known, row);
      return known ?? this.rowView(row);
    };
    const anchor = this.shownRows().find((row) => row.open && row.getBoundingClientRect().bottom > 0 && row.getBoundingClientRect().top < innerHeight);
    const top = anchor?.getBoundingClientRect().top ?? 0;
    arrange(this.rows, [...found.rows, ...kept].map(current));
    // What the reader has open stays where it is on the screen.
    if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
    this.from = found.from;
    this.listedRows = found.rows.length;
    this.showCount(found);
    return true;
  }

  /** @param {HTMLDetailsElement} view @param {Row} row @returns {void} */
  redraw(view, row) {
    view.querySelector("summary")?.replaceChildren(...rowParts(row));
    view.dataset.shown = String(row.shown);
    this.drawn.set(view, JSON.stringify(row));
    if (view.open) this.open(view);
  }

  /** Adds a page, and puts the keyboard on its nearest row. @param {boolean} isEarlier @returns {Promise<void>} */
  async extend(isEarlier) {
    const from = isEarlier ? Math.max(0, this.from - PAGE) : this.from + this.listedRows;
    const found = await this.ask(from, isEarlier ? this.from - from : PAGE, "");
    if (!found) return;
    const rows = found.rows.map((row) => this.rowOf(row.id) ?? this.rowView(row));
    this.listedRows += rows.length;
    if (isEarlier) this.rows.prepend(...rows);
    else this.rows.append(...rows);
    this.from = Math.min(this.from, from);
    go({ from: this.from, count: this.listedRows }, true);
    rows.at(isEarlier ? -1 : 0)?.querySelector("summary")?.focus();
    this.showCount(found);
  }

  /** @param {Found} found @returns {void} */
  showCount({ matching, unsearched }) {
    const last = this.from + this.listedRows;
    this.earlier.hidden = this.from === 0;
    this.more.hidden = last >= matching;
    const range = this.from ? `${this.from + 1} to ${last}` : `${last}`;
    const doubt = unsearched ? ` This file holds only a part of the text of ${counted(unsearched, matching ? "other scenario" : "scenario")}; \`rook ui\` searches all of it.` : "";
    this.count.replaceChildren(...sentence((matching ? `${range} of ${matching} shown.` : "No scenario matches.") + doubt));
  }

  /** @param {Row} row @returns {HTMLElement} */
  rowView(row) {
    const heading = element("summary", "", ...rowParts(row));
    const made = /** @type {HTMLDetailsElement} */ (having(element("details", row.sides ? "row compared" : "row", heading), { "data-id": row.id, "data-shown": row.shown }));
    this.drawn.set(made, JSON.stringify(row));
    heading.addEventListener("click", (event) => {
      if (event.target instanceof HTMLAnchorElement) return;
      event.preventDefault();
      const wasOpen = made.open;
      if (wasOpen) made.open = false;
      if (wasOpen && place("scenario") !== row.id) return;
      this.addressed = wasOpen ? "" : row.id;
      go({ scenario: this.addressed, attempt: null }, wasOpen);
      if (!wasOpen) this.open(made);
    });
    return made;
  }

  /** @param {HTMLDetailsElement} row @returns {Promise<void>} */
  async open(row) {
    const id = row.dataset.id ?? "";
    const body = row.querySelector(".body") ?? row.appendChild(element("div", "body", element("p", "soft", "Loading…")));
    row.open = true;
    const first = Number((place("scenario") === id && place("attempt")) || row.dataset.shown);
    const chosen = (/** @type {number} */ attempt) => go({ scenario: id, attempt }, true);
    try {
      const attempts = await this.source.attempts(id);
      const view = this.isComparison ? sideBySide(attempts) : attemptTabs(attempts, first, chosen, this.source.saveMark);
      body.replaceChildren(view, this.isComparison ? "" : (this.source.historyLink?.(id) ?? ""));
    } catch (error) {
      body.replaceChildren(element("p", "alert unverified", ...sentence(`The evidence cannot be shown: ${error}`)));
    }
  }
}

addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
