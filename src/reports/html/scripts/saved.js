// Draws a saved page from the JSON in it. A scenario's attempts are parsed only when they are opened or searched.

/** @param {string} id @returns {any} */
const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");

/** Case and the length of white space do not count. @param {string} text @returns {string} */
const searchable = (text) => text.replace(/\s+/g, " ").trim().toLowerCase();

/** @type {(Row & {number: number, text?: string})[]} */
const savedRows = [...document.querySelectorAll("script.row")].map((script, number) => ({ ...JSON.parse(script.textContent), number }));

/** All that a reader can see of a row, and no key of its JSON. @param {typeof savedRows[0]} row @returns {string} */
function textOf(row) {
  const ofAttempt = (/** @type {Attempt} */ { passages, criteria, hits, changes, notes }) => [
    ...passages.map(({ text }) => text),
    ...criteria.flatMap(({ statement, achieved, quotes, votes }) => [statement, achieved, ...quotes, ...votes]),
    ...hits,
    ...changes,
    ...notes,
  ];
  const own = [row.id, row.title, row.summary, ...row.marks.map(({ text }) => text)];
  return (row.text ??= [...own, ...embedded(`attempts-${row.number}`).flatMap(ofAttempt)].map(searchable).join("\n"));
}

/** @type {Source} */
const savedSource = {
  async rows({ filter, q, from, count, around }) {
    const wanted = searchable(q);
    const matching = savedRows.filter((row) => (!filter || row.marks.some(({ key }) => key === filter)) && (!wanted || textOf(row).includes(wanted)));
    const at = matching.findIndex(({ id }) => id === around);
    const isOutside = at >= 0 && (at < from || at >= from + count);
    const first = isOutside ? at - (at % PAGE) : Math.min(from, matching.length);
    return { from: first, matching: matching.length, rows: matching.slice(first, first + (isOutside ? PAGE : count)) };
  },
  attempts: async (id) => embedded(`attempts-${savedRows.find((row) => row.id === id)?.number}`),
};

const savedPage = new Page(savedSource, embedded("summary"));
document.querySelector("main")?.append(savedPage.node);
followTheAddress(() => savedPage.list.arrive());
