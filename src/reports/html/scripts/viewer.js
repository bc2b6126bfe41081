// The pages of `rook ui`, chosen by the address, and kept up to date while they are shown.

/**
 * @typedef {{node: HTMLElement, title: string, arrive?: () => Promise<void>, refresh?: () => Promise<void>}} View
 */

/** @param {string} name @param {Record<string, string | number>} query @param {RequestInit} [options] @returns {Promise<any>} */
async function api(name, query = {}, options = {}) {
  const keys = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  const response = await fetch(`api/${name}?${keys}`, options).catch(() => Promise.reject("`rook ui` is not running"));
  const body = await response.json().catch(() => ({ error: response.statusText }));
  return response.ok ? body : Promise.reject(body.error);
}

/** @type {SaveMark} */
async function saveMark(mark) {
  const { file, rows } = await api("mark", {}, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(mark) });
  return `Saved. ${file} has ${counted(rows, "mark")}.`;
}

/** Links to this run beside the last whole one before it. @param {HTMLElement} holder @returns {Promise<void>} */
async function offerComparison(holder) {
  /** @type {{runs: ListedRun[]}} */
  const { runs } = await api("runs");
  const at = runs.findIndex(({ key }) => key === place("run"));
  const earlier = runs.slice(0, Math.max(at, 0)).filter((run) => isWhole(run) && seriesOf(run) === seriesOf(runs[at])).at(-1);
  if (!earlier) return;
  const against = place("against") ? "" : link(`Mark what changed since ${earlier.name || "the whole run before"}`, { run: runs[at].key, against: earlier.key }, "#");
  holder.append(against, link("Put the two side by side", { compare: `${earlier.key},${runs[at].key}` }, "#"));
}

/** @returns {Promise<View>} */
async function listingPage() {
  const subject = { run: place("run"), against: place("against"), compare: place("compare") };
  /** @type {Source} */
  const source = {
    rows: (query) => api("rows", { ...subject, ...query }),
    attempts: (scenario) => api("attempts", { ...subject, scenario }),
    historyLink: (id) => having(link("This scenario in other runs", { agent: subject.run.split("/")[0], history: id, profile: first.profile ?? "" }, "#"), { class: "onward" }),
    saveMark,
  };
  /** @type {Summary} */
  const first = await api("summary", subject);
  const page = new Page(source, first);
  const others = element("div", "links related");
  if (subject.run) offerComparison(others).catch(() => {});
  let version = first.version ?? "";
  // A run that has ended is asked after too, since it may be resumed.
  const refresh = async () => {
    /** @type {Summary | null} */
    const summary = await api("summary", { ...subject, version });
    if (!summary) return;
    page.update(summary);
    if (await page.list.refresh()) version = summary.version ?? "";
  };
  return { node: element("div", "", others, page.node), title: first.name, arrive: () => page.list.arrive(), refresh };
}

/** @type {{key: string, view?: View}} */
let current = { key: "none" };

/** Asks again for as long as this view is shown. A slow answer makes the pause longer. @param {View} view @returns {Promise<void>} */
async function keepFresh(view) {
  const lost = element("p", "alert unverified");
  for (let pause = 1000; view.refresh; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (current.view !== view) return;
    if (document.hidden) continue;
    const started = performance.now();
    try {
      await view.refresh();
      lost.remove();
    } catch (error) {
      lost.replaceChildren(...sentence(`This page is out of date: ${error}`));
      view.node.prepend(lost);
    }
    pause = Math.max(1000, 4 * (performance.now() - started));
  }
}

followTheAddress(async () => {
  const key = JSON.stringify(["run", "against", "compare", "agent", "history", "profile", "runs", "marks"].map(place));
  if (key !== current.key) {
    const own = (current = { key, view: /** @type {View | undefined} */ (undefined) });
    const main = document.querySelector("main");
    main?.replaceChildren(element("p", "soft", "Loading…"));
    const make = place("run") || place("compare") ? listingPage : place("history") ? historyPage : place("marks") ? marksPage : overview;
    own.view = await make().catch((error) => ({ node: element("p", "alert unverified", ...sentence(`This cannot be shown: ${error}`)), title: "Not found" }));
    if (current !== own) return;
    main?.replaceChildren(own.view.node);
    main?.focus({ preventScroll: true });
    document.title = `${own.view.title} · rook`;
    scrollTo(0, 0);
    keepFresh(own.view);
  }
  await current.view?.arrive?.();
});
