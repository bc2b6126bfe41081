// The page of a run or of a comparison: its summary above its list. A saved report and the viewer both draw it.

/**
 * @typedef {{badge: Badge, text: string, note: string, ids: string[], count: number, filter: string}} GroupItem
 * @typedef {{id: string, title: string, items: GroupItem[], notes: string[]}} Group
 * @typedef {{concurrency: number, slots: {slot: number, scenario_id: string, state: string}[] | null}} Live
 * @typedef {{about: string[], headline: string, alerts: Badge[], figures: string[], table: string[][], groups: Group[],
 *   timings: Timings | null, is_comparison: boolean, rows: number, share: [string, number][], filters: Filter[], live?: Live}} Summary
 */

const ITEMS_SHOWN = 8;
const SLOTS_SHOWN = 96;

/** @param {GroupItem} item @returns {HTMLElement} */
function groupItemView({ badge: own, text, note, ids, count, filter }) {
  const links = ids.map((scenario) => link(scenario, { ...NOWHERE, filter, scenario }));
  const all = count > 1 ? [link(count > ids.length ? `show all ${count}` : "list them", { ...NOWHERE, filter })] : [];
  return element("div", "cause", badge(own), element("div", "", text, element("div", "links", ...links, ...all), element("div", "soft", note)));
}

/** @param {Group} group @returns {HTMLElement} */
function groupView({ id, title, items, notes }) {
  const showRest = (/** @type {HTMLElement} */ pressed) => {
    const rest = items.slice(ITEMS_SHOWN).map(groupItemView);
    pressed.replaceWith(...rest);
    rest[0].querySelector("a")?.focus();
  };
  const more = items.length > ITEMS_SHOWN ? [button(`Show ${items.length - ITEMS_SHOWN} more`, showRest)] : [];
  return having(section(title, ...items.slice(0, ITEMS_SHOWN).map(groupItemView), ...more, ...notes.map((note) => element("p", "soft", note))), { id });
}

/** @param {Live} live @returns {HTMLElement} */
function slotsView({ slots, concurrency }) {
  if (!slots) return section("Slots", element("p", "soft", "This run is on a fleet, whose workers hold the slots."));
  /** @type {Map<string, number>} */
  const counts = new Map();
  const kind = (/** @type {string} */ state) => state.replace(/\s*[(\d].*/, "");
  slots.forEach(({ state }) => counts.set(kind(state), (counts.get(kind(state)) ?? 0) + 1));
  const totals = [...counts].map(([state, count]) => `${count} ${state}`).join(", ");
  const scope = concurrency > 1024 ? "of the first 1,024 slots" : `of ${concurrency} slots`;
  const cells = slots.slice(0, SLOTS_SHOWN).map(({ slot, scenario_id, state }) => element("div", "slot", element("div", "name", `${slot} · ${scenario_id}`), element("div", "soft", state)));
  const rest = slots.length > SLOTS_SHOWN ? ` The first ${SLOTS_SHOWN} are shown.` : "";
  const line = element("p", "soft", `${slots.length} ${scope} are busy${totals ? `: ${totals}` : ""}.${rest}`);
  return having(section("Slots", line, element("div", "slots", ...cells)), { id: "slots" });
}

/** @param {Summary} summary @returns {Child[]} */
function summaryParts(summary) {
  const shares = summary.share.map(([tone, count]) => Object.assign(element("div", tone), { style: `flex-grow: ${count}` }));
  const [columns, ...rows] = summary.table;
  return [
    element("p", "soft about", ["rook", ...summary.about].join(" · ")),
    having(element("h1", "", summary.headline), { id: "headline" }),
    shares.length ? having(element("div", "share", ...shares), { "aria-hidden": "true" }) : "",
    ...summary.alerts.map(({ tone, text }) => element("p", `alert ${tone}`, text)),
    element("ul", "figures", ...summary.figures.map((figure) => element("li", "", figure))),
    columns ? element("section", "", table(columns, rows)) : "",
    summary.live ? slotsView(summary.live) : "",
    ...summary.groups.map(groupView),
    summary.timings ? timingCharts(summary.timings) : "",
  ];
}

class Page {
  /** @param {Source} source @param {Summary} summary */
  constructor(source, summary) {
    this.top = element("div", "");
    this.list = new ScenarioList(source, summary.is_comparison);
    this.node = element("div", "", this.top, this.list.node);
    this.update(summary);
  }

  /** @param {Summary} summary @returns {void} */
  update(summary) {
    this.top.replaceChildren(...summaryParts(summary));
    // A menu that is open would close.
    if (!(document.activeElement instanceof HTMLSelectElement)) this.list.setFilters(summary.filters, summary.rows);
  }
}
