// The list of scenarios. Its filter, search, length and open scenario are all in the address.

/**
 * @typedef {{key: string, text: string}} Mark
 * @typedef {{id: string, title: string, summary: string, badges: Badge[], marks: Mark[], facts: string, shown: number}} Row
 * @typedef {{key: string, name: string, count: number}} Filter
 * @typedef {{filter: string, q: string, from: number, count: number, around: string}} RowQuery
 * @typedef {{rows: (query: RowQuery) => Promise<{from: number, matching: number, rows: Row[]}>,
 *   attempts: (id: string) => Promise<Attempt[]>, saveMark?: SaveMark, historyLink?: (id: string) => HTMLElement}} Source
 */

const PAGE = 100;
/** The keys of an address that say where in a list a reader is. */
const NOWHERE = { filter: null, q: null, from: null, count: null, scenario: null, attempt: null };

class ScenarioList {
  /** @param {Source} source @param {boolean} isComparison */
  constructor(source, isComparison) {
    this.source = source;
    this.isComparison = isComparison;
    this.filters = having(element("div", "choices"), { id: "filters", role: "group", "aria-label": "Filters" });
    this.search = having(document.createElement("input"), { id: "search", type: "search", placeholder: "Search (press /)", "aria-label": "Search ids, titles, tags, replies and calls" });
    this.count = having(element("p", "soft"), { id: "count", role: "status" });
    this.rows = having(element("div", ""), { id: "rows" });
    this.earlier = button("Show earlier", () => this.extend(true));
    this.more = having(button("Show more", () => this.extend(false)), { id: "more" });
    this.earlier.hidden = this.more.hidden = true;
    const tools = element("div", "tools", element("h2", "", "Scenarios"), this.filters, this.search);
    this.node = element("section", "", tools, this.count, this.earlier, this.rows, this.more);
    this.from = 0;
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

  /** @param {Filter[]} filters @param {number} all @returns {void} */
  setFilters(filters, all) {
    const choose = (/** @type {string} */ key) => {
      go({ ...NOWHERE, filter: key, q: place("q") });
      this.load();
    };
    const choice = (/** @type {Filter} */ { key, name, count }) => having(button(`${name} ${count}`, () => choose(key)), { "data-key": key });
    const menu = (/** @type {string} */ kind) => {
      const own = filters.filter(({ key }) => key.startsWith(`${kind}:`));
      const made = having(document.createElement("select"), { "aria-label": `Filter by ${kind}`, "data-key": `${kind}:` });
      made.append(new Option(`Any ${kind}`, ""), ...own.map(({ key, name, count }) => new Option(`${name.slice(0, 80)} (${count})`, key)));
      made.addEventListener("change", () => choose(made.value));
      return own.length ? [made] : [];
    };
    const plain = [{ key: "", name: "All", count: all }, ...filters.filter(({ key }) => !key.includes(":"))];
    this.filters.replaceChildren(...plain.map(choice), ...menu("cause"), ...menu("tag"));
    this.showFilter();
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
    return [...this.rows.querySelectorAll("details")].find((row) => row.dataset.id === id);
  }

  /** `null` where a later request has overtaken it. @param {number} from @param {number} count @param {string} around */
  async ask(from, count, around) {
    const request = ++this.requests;
    if (place("q")) this.count.textContent = "Searching…";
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
    this.listed = this.wanted();
    this.from = found.from;
    this.rows.replaceChildren(...found.rows.map((row) => this.rowView(row)));
    this.showCount(found.matching);
  }

  /** Adds a page, and puts the keyboard on its nearest row. @param {boolean} isEarlier @returns {Promise<void>} */
  async extend(isEarlier) {
    const from = isEarlier ? Math.max(0, this.from - PAGE) : this.from + this.rows.children.length;
    const found = await this.ask(from, isEarlier ? this.from - from : PAGE, "");
    if (!found) return;
    const rows = found.rows.map((row) => this.rowView(row));
    if (isEarlier) this.rows.prepend(...rows);
    else this.rows.append(...rows);
    this.from = Math.min(this.from, from);
    go({ from: this.from, count: this.rows.children.length }, true);
    rows.at(isEarlier ? -1 : 0)?.querySelector("summary")?.focus();
    this.showCount(found.matching);
  }

  /** @param {number} matching @returns {void} */
  showCount(matching) {
    const last = this.from + this.rows.children.length;
    this.earlier.hidden = this.from === 0;
    this.more.hidden = last >= matching;
    const range = this.from ? `${this.from + 1} to ${last}` : `${last}`;
    this.count.textContent = matching ? `${range} of ${matching} shown` : "No scenario matches.";
  }

  /** Whether a reader is in the list, so that it must not change under them. @returns {boolean} */
  isInUse() {
    return this.rows.querySelector("details[open]") !== null || this.rows.contains(document.activeElement) || place("q") !== "";
  }

  /** @param {Row} row @returns {HTMLElement} */
  rowView(row) {
    const marks = row.marks.filter(({ text }) => text).map(({ key, text }) => {
      const chip = link(text, { ...NOWHERE, filter: key });
      return having(chip, { class: `chip ${key.includes(":") ? "" : key}`, tabindex: -1 });
    });
    const title = element("span", "title", row.title, " ", ...marks, element("div", "soft", row.summary));
    const heading = element("summary", "", element("span", "badges", ...row.badges.map(badge)), element("span", "name", row.id), title, element("span", "soft facts", row.facts));
    const made = /** @type {HTMLDetailsElement} */ (having(element("details", "", heading), { "data-id": row.id, "data-shown": row.shown }));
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
    const body = element("div", "body", element("p", "soft", "Loading…"));
    row.querySelector(".body")?.remove();
    row.append(body);
    row.open = true;
    const first = Number(place("attempt") || row.dataset.shown);
    const chosen = (/** @type {number} */ attempt) => go({ scenario: id, attempt }, true);
    try {
      const attempts = await this.source.attempts(id);
      const view = this.isComparison ? sideBySide(attempts) : attemptTabs(attempts, first, chosen, this.source.saveMark);
      body.replaceChildren(view, this.isComparison ? "" : (this.source.historyLink?.(id) ?? ""));
    } catch (error) {
      body.replaceChildren(element("p", "alert unverified", `The evidence cannot be shown: ${error}`));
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
