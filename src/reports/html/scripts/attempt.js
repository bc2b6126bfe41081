// Draws one attempt: what decided it, its conversation, and its criteria.

/**
 * @typedef {{source: object, question: string, is_right: boolean | null}} Markable
 * @typedef {{id: string, badge: Badge, statement: string, achieved: string, quotes: string[], votes: string[], mark: Markable | null}} Criterion
 * @typedef {{role: string, label: string, turn: number, heading?: string, text: string, state?: string,
 *   bar?: [depth: number, start: number, length: number], marks?: Span[], decided?: string}} Passage
 * @typedef {{run: string, attempt: number, badge: Badge, criteria: Criterion[], hits: string[], decided: [string, string] | null,
 *   is_cut: boolean, is_shown: boolean, diff: Words[], passages: Passage[], changes: string[],
 *   artifacts: {name: string, image: string | null}[], notes: string[]}} Attempt
 * @typedef {(mark: object) => Promise<string>} SaveMark
 */

/** All that a reader can see of an attempt, and no key of its JSON. @param {Attempt} attempt @returns {string[]} */
function textsOf({ passages, criteria, hits, changes, notes }) {
  const ofCriteria = criteria.flatMap(({ statement, achieved, quotes, votes }) => [statement, achieved, ...quotes, ...votes]);
  return [...passages.flatMap(({ heading, text }) => [heading ?? "", text]), ...ofCriteria, ...hits, ...changes, ...notes];
}

/** A call, a model request or a span, which opens as JSON. @param {Passage} passage @returns {HTMLElement} */
function foldView({ role, label, heading = "", text, state, bar, decided }) {
  const name = element("span", "line", ...marked(heading));
  const summary = element("summary", "", element("span", "soft", label), name, state ? badge({ tone: state === "failed" ? "fail" : "unverified", text: state }) : "");
  if (bar) {
    const [depth, start, length] = bar;
    name.style.paddingLeft = `${Math.min(depth, 8) * 10}px`;
    summary.append(element("span", "bar", Object.assign(element("i", state ? "fail" : "setup"), { style: `margin-left: min(${100 * start}%, 100% - 2px); width: ${100 * length}%` })));
  }
  const made = having(element("details", `fold ${decided ? `decided ${decided}` : ""}`, summary, element("pre", "", ...marked(text))), { "data-role": role, "data-label": label });
  made.toggleAttribute("open", decided !== undefined || made.querySelector("mark") !== null);
  return made;
}

/** @param {Passage} passage @returns {HTMLElement} */
function passageView(passage) {
  const { role, label, text, marks, decided } = passage;
  if (role === "gap") return element("p", "soft gap", text);
  if (passage.heading) return foldView(passage);
  const content = text ? marked(text, marks) : [element("span", "soft", "No text.")];
  return having(element("div", `said ${decided ? `decided ${decided}` : ""}`, ...content), { "data-role": role, "data-label": label });
}

/** A long conversation scrolls inside its box, which opens on what was searched for or on what decided. @param {Passage[]} passages @returns {HTMLElement} */
function conversationView(passages) {
  const hasTurns = passages.some(({ turn }) => turn > 1);
  const made = having(element("div", "conversation"), { tabindex: 0, role: "group", "aria-label": "Conversation" });
  passages.forEach((passage, n) => {
    if (hasTurns && passage.turn !== passages[n - 1]?.turn) made.append(element("h4", "", passage.turn ? `Turn ${passage.turn}` : "Turn not known"));
    made.append(passageView(passage));
  });
  requestAnimationFrame(() => {
    const first = made.querySelector("mark.hit") ?? made.querySelector(".decided mark") ?? made.querySelector(".decided");
    const below = (first?.getBoundingClientRect().top ?? 0) - made.getBoundingClientRect().top;
    if (first && below > made.clientHeight - 120) made.scrollTop = below - made.clientHeight / 3;
    // Many browsers show no scroll bar, and the rest would be overlooked.
    const unfold = button("Show the whole conversation", () => {
      made.style.maxHeight = "none";
      unfold.remove();
    });
    if (made.scrollHeight > made.clientHeight + 1) made.after(having(unfold, { class: "onward" }));
  });
  return made;
}

/** @param {Markable} mark @param {SaveMark} save @returns {HTMLElement} */
function markButtons(mark, save) {
  const said = having(element("span", "soft"), { role: "status" });
  const show = () => {
    [right, wrong].forEach((own) => having(own, { "aria-pressed": String(mark.is_right === (own === right)) }));
    remove.hidden = mark.is_right === null;
  };
  const choice = (/** @type {string} */ text, /** @type {boolean | null} */ isRight) =>
    button(text, async () => {
      try {
        said.textContent = await save(isRight === null ? { question: mark.question } : { source: mark.source, is_right: isRight });
        mark.is_right = isRight;
        show();
      } catch (error) {
        said.replaceChildren(...sentence(`Not saved: ${error}`));
      }
    });
  const right = choice("right", true);
  const wrong = choice("wrong", false);
  const remove = choice("remove the mark", null);
  show();
  return element("div", "choices", element("span", "soft", "The judge was"), right, wrong, remove, said);
}

/** @param {Criterion} criterion @param {SaveMark} [save] @returns {HTMLElement} */
function criterionView({ id, badge: result, statement, achieved, quotes, votes, mark }, save) {
  return element(
    "div",
    "criterion",
    element("div", "", having(badge(result), { title: id }), ...sentence(statement)),
    achieved.replace(/^turn \d+: /, "") === statement ? "" : element("p", "soft", ...sentence(achieved)),
    ...quotes.map((quote) => element("blockquote", "soft", ...marked(quote))),
    votes.length ? element("ul", "soft", ...votes.map((vote) => element("li", "", vote))) : "",
    mark && save ? markButtons(mark, save) : "",
  );
}

/** @param {Attempt} attempt @param {SaveMark} [save] @returns {HTMLElement[]} */
function attemptParts(attempt, save) {
  const part = (/** @type {string} */ name, /** @type {HTMLElement[]} */ items) => {
    const made = element("div", "", items.length ? element("h3", "", name) : "");
    items.forEach((item) => made.append(item));
    return made;
  };
  const [why, where] = attempt.decided ?? [];
  const lead = why ? element("p", `lead alert ${attempt.badge.tone}`, where ? element("b", "", `In ${where}: `) : "", ...sentence(where ? why.replace(/^turn \d+: /, "") : why)) : element("p", "lead");
  const hits = attempt.hits.map((hit) => element("div", "criterion", badge({ tone: "fail", text: "Fail" }), `the agent said "${hit}"`));
  const artifacts = attempt.artifacts.map(({ name, image }) => element("p", "name", name, image ? Object.assign(new Image(), { src: image, alt: name }) : ""));
  const evidence = [
    part("Conversation", attempt.passages.length ? [conversationView(attempt.passages)] : []),
    part("File changes", attempt.changes.map((change) => element("p", "name", ...marked(change)))),
    part("Artifacts", artifacts),
  ];
  const verdict = [
    part("Criteria", [...hits, ...attempt.criteria.map((criterion) => criterionView(criterion, save))]),
    part("Notes", attempt.notes.filter((note) => note !== why).map((note) => element("p", "", ...sentence(note)))),
  ];
  return [lead, element("div", "", ...evidence), element("div", "", ...verdict)];
}

/**
 * One scenario's attempts, with a tab for each. It opens on `first`, unless only another holds what was searched for.
 * @param {Attempt[]} attempts
 * @param {number} first
 * @param {(attempt: number) => void} chosen
 * @param {SaveMark} [save]
 * @returns {HTMLElement}
 */
function attemptTabs(attempts, first, chosen, save) {
  const view = element("div", "attempt pair", element("p", "soft", "There is no evidence of this scenario."));
  const show = (/** @type {number} */ n) => {
    pressAlone(tabs[n]);
    view.replaceChildren(...attemptParts(attempts[n], save));
  };
  const tabs = attempts.map(({ attempt, badge: { tone, text } }, n) => {
    const choose = () => {
      show(n);
      chosen(attempt);
    };
    return having(button(`${attempt}: ${text}`, choose), { class: `tab ${tone}` });
  });
  const bar = element("div", "choices", ...(tabs.length > 1 ? [element("span", "soft", "Attempt"), ...tabs] : []));
  const search = place("attempt") ? null : searchFor(place("q"));
  const holding = attempts.filter((attempt) => textsOf(attempt).some((text) => search?.test(text)));
  const candidates = holding.length ? holding : attempts;
  if (tabs.length) show(attempts.indexOf(candidates.find(({ attempt }) => attempt === first) ?? candidates[0]));
  return element("div", "", bar, view);
}

/** Each run's attempts, under how its reply differs from the first run's. @param {Attempt[]} attempts @returns {HTMLElement} */
function sideBySide(attempts) {
  const shown = attempts.filter((attempt) => attempt.is_shown);
  const diffs = shown.filter(({ diff }) => diff.length).map(({ run, diff }) => element("div", "diff", element("h3", "", `From ${shown[0].run} to ${run}`), element("div", "conversation said", ...changedWords(diff))));
  const column = (/** @type {Attempt} */ { run, attempt }) => element("div", "", element("h2", "", run), attemptTabs(attempts.filter((own) => own.run === run), attempt, () => {}));
  return element("div", "", ...diffs, element("div", "columns", ...shown.map(column)));
}
