// Draws a saved page from the JSON in it. A scenario's attempts are parsed only when they are opened or searched.

/** @param {string} id @returns {any} */
const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");

/** @type {(Row & {number: number, evidence?: {texts: string[], isCut: boolean}})[]} */
const savedRows = [...document.querySelectorAll("script.row")].map((script, number) => ({ ...JSON.parse(script.textContent), number }));

/** @param {typeof savedRows[0]} row @returns {{texts: string[], isCut: boolean}} */
function evidenceOf(row) {
  /** @type {Attempt[]} */
  const attempts = row.evidence ? [] : embedded(`attempts-${row.number}`);
  return (row.evidence ??= { texts: attempts.flatMap(textsOf), isCut: attempts.some((attempt) => attempt.is_cut) });
}

/** The words round the first place where a row's attempts hold `search`. @param {typeof savedRows[0]} row @param {RegExp} search @returns {string | undefined} */
function hitIn(row, search) {
  const found = evidenceOf(row).texts.map((text) => search.exec(text)).find(Boolean);
  if (!found) return undefined;
  const from = Math.max(0, found.index - 60);
  const to = found.index + found[0].length + 80;
  return `${from ? "…" : ""}${found.input.slice(from, to)}${to < found.input.length ? "…" : ""}`;
}

/** @type {Source} */
const savedSource = {
  async rows({ filter, q, from, count, around }) {
    const search = searchFor(q);
    const filtered = savedRows.filter((row) => !filter || row.marks.some(({ key }) => key === filter));
    const holds = (/** @type {typeof savedRows[0]} */ row) => {
      row.hit = search ? hitIn(row, search) : undefined;
      return !search || row.hit !== undefined || [row.id, row.title, row.summary, ...row.marks.map(({ text }) => text)].some((text) => search.test(text));
    };
    const matching = filtered.filter(holds);
    const unsearched = search ? filtered.filter((row) => evidenceOf(row).isCut && !holds(row)).length : 0;
    const at = matching.findIndex(({ id }) => id === around);
    const isOutside = at >= 0 && (at < from || at >= from + count);
    const first = isOutside ? at - (at % PAGE) : Math.min(from, matching.length);
    return { from: first, matching: matching.length, unsearched, rows: matching.slice(first, first + (isOutside ? PAGE : count)).map((row) => ({ ...row, evidence: undefined })) };
  },
  attempts: async (id) => embedded(`attempts-${savedRows.find((row) => row.id === id)?.number}`),
};

const savedPage = new Page(savedSource, embedded("summary"));
document.querySelector("main")?.append(savedPage.node);
followTheAddress(() => savedPage.list.arrive());
