// The page of a run or of a comparison: its summary above its list. A saved report and the viewer both draw it.

/**
 * @typedef {{badge: Badge, text: string, note: string, ids: string[], count: number, filter: string}} GroupItem
 * @typedef {{id: string, title: string, items: GroupItem[], tiles: Tile[], notes: string[]}} Group
 * @typedef {{concurrency: number, slots: {slot: number, scenario_id: string, state: string}[] | null}} Live
 * @typedef {{name: string, about: string[], headline: string, alerts: Badge[], tiles: Tile[], table: string[][], groups: Group[],
 *   timings: Timings | null, is_comparison: boolean, rows: number, share: [string, number][], filters: Filter[],
 *   has_more_filters: boolean, live?: Live, version?: string, profile?: string}} Summary
 */

const ITEMS_SHOWN = 5;
const SLOTS_SHOWN = 96;

/** @param {GroupItem} item @param {ScenarioList} list @returns {HTMLElement} */
function groupItemView({ badge: own, text, note, ids, count, filter }, list) {
  const links = ids.map((scenario) => link(scenario, { ...NOWHERE, filter, scenario }));
  const all = count > 1 ? [list.linkTo(count > ids.length ? `show all ${count}` : "list them", filter)] : [];
  return element("div", "cause", badge(own), element("div", "", ...sentence(text), element("div", "links", ...links, ...all), element("div", "soft", ...sentence(note))));
}

/** @param {Group} group @param {ScenarioList} list @param {Set<string>} unfolded The ids of the groups that show all their items. @returns {HTMLElement} */
function groupView({ id, title, items, tiles, notes }, list, unfolded) {
  const views = items.map((item) => groupItemView(item, list));
  const rest = unfolded.has(id) ? [] : views.splice(ITEMS_SHOWN);
  const showRest = (/** @type {HTMLElement} */ pressed) => {
    unfolded.add(id);
    pressed.replaceWith(...rest);
    rest[0].querySelector("a")?.focus();
  };
  const more = rest.length ? having(button(`Show ${rest.length} more`, showRest), { "data-key": id }) : "";
  return having(section(title, ...views, more, tiles.length ? tilesView(tiles) : "", ...notes.map((note) => element("p", "soft note", ...sentence(note)))), { id });
}

/** @param {Live} live @returns {HTMLElement} */
function slotsView({ slots, concurrency }) {
  if (!slots) return section("Slots", element("p", "soft", "This run is on a fleet, whose workers hold the slots."));
  /** @type {Map<string, number>} */
  const counts = new Map();
  const kind = (/** @type {string} */ state) => state.replace(/\s*(turn |[(\d]).*/, "");
  slots.forEach(({ state }) => counts.set(kind(state), (counts.get(kind(state)) ?? 0) + 1));
  const totals = [...counts].map(([state, count]) => `${count} ${state}`).join(", ");
  const scope = concurrency > 1024 ? "of the first 1,024 slots" : `of ${concurrency} slots`;
  const cells = slots.slice(0, SLOTS_SHOWN).map(({ slot, scenario_id, state }) => element("div", "slot", element("div", "name", `${slot} · ${scenario_id}`), element("div", "soft", state)));
  const rest = slots.length > SLOTS_SHOWN ? ` The first ${SLOTS_SHOWN} are shown.` : "";
  const line = element("p", "soft", `${slots.length} ${scope} are busy${totals ? `: ${totals}` : ""}.${rest}`);
  return having(section("Slots", line, element("div", "slots", ...cells)), { id: "slots" });
}

/** @param {Summary} summary @returns {HTMLElement} */
function headerView({ name, about, headline, share, alerts, tiles }) {
  const shares = share.map(([tone, count]) => Object.assign(element("div", tone), { style: `flex-grow: ${count}` }));
  return element(
    "header",
    "",
    element("p", "about", having(element("b", "", name), { id: "name" }), element("span", "soft", about.map((fact) => ` · ${fact}`).join(""))),
    having(element("h1", "", headline), { id: "headline" }),
    shares.length ? having(element("div", "share", ...shares), { "aria-hidden": "true" }) : "",
    ...alerts.map(({ tone, text }) => element("p", `alert ${tone}`, ...sentence(text))),
    tilesView(tiles),
  );
}

class Page {
  /** @param {Source} source @param {Summary} summary */
  constructor(source, summary) {
    this.list = new ScenarioList(source, summary.is_comparison);
    this.node = element("div", "");
    /** @type {Set<string>} */
    this.unfolded = new Set();
    /** Each part, by the JSON that it was drawn from. @type {Map<string, HTMLElement>} */
    this.parts = new Map();
    this.update(summary);
  }

  /** Draws only the parts that have changed. @param {Summary} summary @returns {void} */
  update(summary) {
    const earlier = this.parts;
    this.parts = new Map();
    const part = (/** @type {unknown} */ data, /** @type {() => HTMLElement} */ draw) => {
      const key = JSON.stringify(data);
      const view = earlier.get(key) ?? draw();
      this.parts.set(key, view);
      return view;
    };
    const { name, headline, share, alerts, tiles, live, groups, timings, table: [columns, ...rows] } = summary;
    const above = [
      part([name, headline, share, alerts, tiles], () => headerView(summary)),
      ...(columns ? [part(summary.table, () => element("section", "", table(columns, rows)))] : []),
      ...groups.map((group) => part(group, () => groupView(group, this.list, this.unfolded))),
    ];
    const below = [...(live ? [part(live, () => slotsView(live))] : []), ...(timings?.attempts.length ? [part(timings, () => timingCharts(timings))] : [])];
    keepingFocus(() => arrange(this.node, [...above, this.list.node, ...below]));
    this.list.setFilters(summary);
  }
}
