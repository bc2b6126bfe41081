// Draws one attempt: its conversation with the quotes marked, and its criteria.

/**
 * @typedef {{source: object, is_right: boolean | null}} Markable
 * @typedef {{id: string, badge: Badge, statement: string, achieved: string, quotes: string[], votes: string[], mark: Markable | null}} Criterion
 * @typedef {{role: string, label: string, text: string}} Passage
 * @typedef {{turn: number, complete: boolean, count: number,
 *   spans: {name: string, depth: number, start: number, ms: number, error: string | null}[]}} Trace
 * @typedef {{run: string, attempt: number, badge: Badge, criteria: Criterion[], hits: string[], passages: Passage[],
 *   changes: string[], artifacts: {name: string, image: string | null}[], traces: Trace[], notes: string[]}} Attempt
 * @typedef {(source: object, isRight: boolean) => Promise<string>} SaveMark
 */

/** Of one quote in one passage. */
const MOST_MARKS = 100;

/**
 * Marks each quote where it stands, white space and case aside. Where two overlap, the first of `quotes` shows.
 * @param {string} text
 * @param {Badge[]} quotes
 * @returns {Child[]}
 */
function marked(text, quotes) {
  const places = quotes.flatMap(({ text: quote, tone }) => {
    const bare = quote.replace(/^…|…$/g, "").trim().slice(0, 2000);
    const pattern = new RegExp(bare.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+"), "gi");
    const found = bare ? [...text.matchAll(pattern)].slice(0, MOST_MARKS) : [];
    return found.map((match) => ({ from: match.index, to: match.index + match[0].length, tone }));
  });
  const edges = [...new Set([0, text.length, ...places.flatMap(({ from, to }) => [from, to])])].sort((a, b) => a - b);
  return edges.slice(1).map((end, n) => {
    const tone = places.find(({ from, to }) => from <= edges[n] && end <= to)?.tone;
    return tone ? element("mark", tone, text.slice(edges[n], end)) : text.slice(edges[n], end);
  });
}

/** @param {Passage} passage @param {Badge[]} quotes @returns {HTMLElement} */
function passageView({ role, label, text }, quotes) {
  if (role === "gap") return element("p", "soft", text);
  if (role === "model") {
    const [heading, ...lines] = text.split("\n");
    return element("details", "request", element("summary", "soft", `${label}: ${heading}`), element("div", "said", lines.join("\n")));
  }
  const made = having(element("div", "said", ...marked(text, role === "user" ? [] : quotes)), { "data-role": role, "data-label": label });
  // A long text scrolls inside its box, which opens on the passage that decided.
  requestAnimationFrame(() => {
    const first = /** @type {HTMLElement | null} */ (made.querySelector("mark.fail") ?? made.querySelector("mark"));
    if (first && first.offsetTop > made.clientHeight - 40) made.scrollTop = first.offsetTop - 120;
  });
  return made;
}

/** @param {Trace} trace @returns {HTMLElement} */
function waterfall({ turn, complete, count, spans }) {
  const whole = spans.reduce((last, { start, ms }) => Math.max(last, start + ms), 0.001);
  const rows = spans.flatMap(({ name, depth, start, ms, error }) => {
    const label = element("span", "", error ? `${name} (failed: ${error})` : name);
    label.title = label.textContent;
    label.style.paddingLeft = `${Math.min(depth, 8) * 10}px`;
    const bar = element("i", error ? "failed" : "");
    bar.style.marginLeft = `min(${(100 * start) / whole}%, 100% - 2px)`;
    bar.style.width = `${(100 * ms) / whole}%`;
    return [label, element("span", "", bar), element("span", "soft", duration(ms))];
  });
  const shown = count > spans.length ? `the first ${spans.length} of ${count} spans` : `${count} span${count === 1 ? "" : "s"}`;
  const caption = element("p", "soft", `Turn ${turn}: ${shown}${complete ? "" : ", not complete"}`);
  return element("div", "", caption, element("div", "waterfall", ...rows));
}

/** @param {Markable} mark @param {SaveMark} save @returns {HTMLElement} */
function markButtons(mark, save) {
  const said = having(element("span", "soft"), { role: "status" });
  const choice = (/** @type {string} */ text, /** @type {boolean} */ isRight) => {
    const choose = async (/** @type {HTMLElement} */ pressed) => {
      try {
        said.textContent = await save(mark.source, isRight);
        mark.is_right = isRight;
        pressAlone(pressed);
      } catch (error) {
        said.textContent = `Not saved: ${error}`;
      }
    };
    return having(button(text, choose), { "aria-pressed": String(mark.is_right === isRight) });
  };
  return element("div", "choices", element("span", "soft", "The judge was"), choice("right", true), choice("wrong", false), said);
}

/** @param {Criterion} criterion @param {SaveMark} [save] @returns {HTMLElement} */
function criterionView({ id, badge: result, statement, achieved, quotes, votes, mark }, save) {
  return element(
    "div",
    "criterion",
    badge(result),
    statement,
    element("p", "soft", `${id}: ${achieved}`),
    ...quotes.map((quote) => element("p", "soft", element("mark", result.tone, quote))),
    ...(votes.length ? [element("ul", "soft", ...votes.map((vote) => element("li", "", vote)))] : []),
    ...(mark && save ? [markButtons(mark, save)] : []),
  );
}

/** The evidence, and the verdict. @param {Attempt} attempt @param {SaveMark} [save] @returns {HTMLElement[]} */
function attemptParts(attempt, save) {
  const ofCriteria = attempt.criteria.flatMap(({ quotes, badge: { tone } }) => quotes.map((text) => ({ text, tone })));
  const quotes = [...attempt.hits.map((text) => ({ text, tone: "fail" })), ...ofCriteria];
  quotes.sort((a, b) => Number(b.tone === "fail") - Number(a.tone === "fail"));
  const part = (/** @type {string} */ name, /** @type {HTMLElement[]} */ items) => {
    const made = element("div", "", items.length ? element("h3", "", name) : "");
    items.forEach((item) => made.append(item));
    return made;
  };
  const hits = attempt.hits.map((hit) => element("div", "criterion", badge({ tone: "fail", text: "Fail" }), "The agent said: ", element("mark", "fail", hit)));
  const artifacts = attempt.artifacts.map(({ name, image }) => element("p", "name", name, image ? Object.assign(new Image(), { src: image, alt: name }) : ""));
  const evidence = [
    part("Conversation", attempt.passages.map((passage) => passageView(passage, quotes))),
    part("Traces", attempt.traces.map(waterfall)),
    part("File changes", attempt.changes.map((change) => element("p", "name", change))),
    part("Artifacts", artifacts),
  ];
  const verdict = [
    part("Criteria", [...hits, ...attempt.criteria.map((criterion) => criterionView(criterion, save))]),
    part("Notes", attempt.notes.map((note) => element("p", "", note))),
  ];
  return [element("div", "", ...evidence), element("div", "", ...verdict)];
}

/** One scenario's attempts, with a tab for each. @param {Attempt[]} attempts @param {number} first @param {(attempt: number) => void} chosen @param {SaveMark} [save] @returns {HTMLElement} */
function attemptTabs(attempts, first, chosen, save) {
  const view = element("div", "attempt pair", element("p", "soft", "There is no evidence of this scenario."));
  const show = (/** @type {number} */ n) => {
    pressAlone(tabs[n]);
    view.replaceChildren(...attemptParts(attempts[n], save));
  };
  const tabs = attempts.map(({ attempt, badge: { text } }, n) =>
    button(`${attempt}: ${text}`, () => {
      show(n);
      chosen(attempt);
    }),
  );
  const bar = element("div", "choices", ...(tabs.length > 1 ? [element("span", "soft", "Attempt"), ...tabs] : []));
  if (tabs.length) show(Math.max(0, attempts.findIndex(({ attempt }) => attempt === first)));
  return element("div", "", bar, view);
}

/** One attempt from each run of a comparison. @param {Attempt[]} attempts @returns {HTMLElement} */
function sideBySide(attempts) {
  const column = (/** @type {Attempt} */ attempt) => element("div", "", element("h2", "", `${attempt.run} `, badge(attempt.badge)), ...attemptParts(attempt));
  return element("div", "attempt columns", ...attempts.map(column));
}
