// The list of words, and the heading of the current one.

const MOST_ALIKE = 3; // suggestions
const commonest = [...terms.values()].reduce((most, term) => Math.max(most, term.rows.length), 1);

let shownAt = 0; // the term number, or else the name, by which the current word was chosen
const shownWord = () => (data.query ? lexicon.at(0) : termList.current?.word);

function termRow() {
  const row = fromTemplate("term-row");
  row.onclick = () => chooseTerm(row.index);
  return row;
}

function markTerm(row, { word, group }, isCurrent) {
  const [part, gloss] = [(selector) => row.querySelector(selector), glossOf(word) || (guessesOf(word)[0]?.[0] ?? "")];
  const speakers = speakersOf(word).map(([name]) => element("bdi", name));
  row.setAttribute("aria-selected", isCurrent);
  row.classList.toggle("unnamed", !word.name);
  row.dataset.group = search.wanted && group !== termList.items[row.index - 1]?.group ? GROUPS[group] : "";
  part(".number").textContent = (word.terms[0]?.number ?? "") + (word.terms.length > 1 ? "+" : "");
  part("b").textContent = word.name || !gloss ? titleOf(word) : "";
  part("i").textContent = gloss;
  part(".speakers").replaceChildren(
    ...speakers
      .slice(0, 8)
      .flatMap((name) => [", ", name])
      .slice(1),
  );
  const { count } = search.match(word); // as it is now, though an edit leaves the word in its group
  part(".count").textContent = count ? `${count} of ${word.kept}` : `${word.kept}×`;
  part(".count").style.setProperty("--share", `${Math.min(100, (100 * word.kept) / commonest)}%`);
}

const termList = new LazyList(byId("terms"), 60, {
  keyOf: ({ word }) => JSON.stringify(whereIs(word)),
  makeRow: termRow,
  markRow: markTerm,
});

/** Search and sort afresh, staying on the word at `where` if it is listed. */
function listTerms(where = shownAt) {
  const [before, word] = [shownAt, lexicon.at(where)];
  const items = search.find(byId("search").value, byId("order").value);
  const index = items.findIndex((item) => item.word === word);
  termList.show(items, index, true);
  shownAt = index >= 0 || !items.length ? where : whereIs(items[0].word);
  showWord(shownAt !== before || !occurrenceList.current);
}

/** After an edit, the list keeps its order. A merged word stays where the person is, and a new one comes next. */
function keepListing() {
  const current = lexicon.at(shownAt) ?? lexicon.at(whereIs(termList.current.word));
  const placed = new Set([current]);
  const items = termList.items.flatMap((item, index) => {
    const word = index === termList.index ? current : lexicon.at(whereIs(item.word));
    if (!word || (index !== termList.index && placed.has(word))) return [];
    placed.add(word);
    return [{ ...item, word }];
  });
  const index = current ? items.findIndex((item) => item.word === current) : termList.index;
  const fresh = [...lexicon.words.values()].filter((word) => !placed.has(word) && search.match(word).group >= 0);
  items.splice(index + 1, 0, ...fresh.map((word) => ({ word, group: termList.current.group })));
  termList.show(items, index, false);
  if (!current && items.length) shownAt = whereIs(shownWord());
  showWord(!current);
}

function chooseTerm(index) {
  if (!termList.select(index)) return;
  shownAt = whereIs(shownWord());
  showWord(true);
  playCurrent();
}

/** Put a heading and sentences in place of the occurrences or, given none, bring those back. */
function showNothing([heading, ...sentences]) {
  byId("nothing").replaceChildren(element("h2", heading), ...sentences.map((text) => element("p", text)));
  byId("nothing").hidden = !heading;
  byId("detail").hidden = Boolean(heading);
}

function figured(text, figure) {
  const item = element("span");
  item.append(element("bdi", text), element("small", figure));
  return item;
}

/** A button that plays an occurrence, joined to one that does something with it. */
function chip(text, figure, occurrence, label, action) {
  const item = element("span", "", { className: "chip" });
  const hear = element("button", "", { className: "hear", onclick: () => (stopPlaying(), play(occurrence)) });
  hear.append(figured(text, figure));
  item.append(
    hear,
    element("button", label, { className: "act", onclick: async () => (await action(), occurrenceList.focus()) }),
  );
  return item;
}

function suggestions(word) {
  const ranked = word.terms.flatMap(({ number }) => (data.alike?.[number] ?? []).map((other, rank) => [rank, other]));
  const others = distinct(ranked.sort((a, b) => a[0] - b[0]).map(([, number]) => lexicon.at(number)));
  return others
    .filter((other) => other?.kept && other !== word)
    .slice(0, MOST_ALIKE)
    .map((other) => {
      const join = async () => {
        const name = word.name || other.name || (await askName(`${titleOf(word)} and ${titleOf(other)} are`));
        if (name) transcribe([shownWord(), lexicon.at(whereIs(other))], name);
      };
      return chip(
        titleOf(other),
        `${other.kept}×`,
        other.occurrences.find((each) => !each.rejected),
        "Same word",
        join,
      );
    });
}

function parts(word) {
  if (word.terms.length < 2) return [];
  return word.terms.flatMap((term) => {
    const own = word.occurrences.filter((each) => each.term === term);
    return own.length
      ? [chip(`Term ${term.number}`, `${own.length}×`, own[0], "Take out", () => takeOut(shownWord(), term))]
      : [];
  });
}

async function askName(question) {
  byId("question").textContent = question;
  byId("names").replaceChildren(
    ...[...lexicon.words.values()].filter((each) => each.name).map((each) => new Option(each.name)),
  );
  byId("name").value = "";
  return (await ask(byId("naming"))) && cleaned(byId("name").value);
}

async function splitTicked() {
  const count = ticked.size;
  const name = count && (await askName(`The ${counted(count, "ticked occurrence")} ${count > 1 ? "are" : "is"}`));
  if (!name) return;
  const chosen = shownWord().occurrences.filter((each) => ticked.has(each.id));
  ticked.clear();
  split(shownWord(), chosen, name);
  showWord();
  notify(`Moved to “${name}”.`);
}

/** Whatever is being typed stays as it is. */
function showText(id, text, isNew) {
  const box = byId(id);
  if (isNew || box.value === box.defaultValue) box.value = text;
  box.defaultValue = text;
}

function showWord(isNew = false) {
  const word = shownWord();
  if (isNew) ticked.clear();
  showStatus();
  if (!data.query) {
    const [found, all] = [termList.items.length, lexicon.words.size];
    const hint = "Search looks at numbers, transcriptions, glosses, speakers, files and translations.";
    const why =
      "Nothing in this speech repeats clearly enough to be listed. More speech from the same speakers helps most.";
    byId("found").textContent = (found < all ? `${found.toLocaleString("en")} of ` : "") + counted(all, "term");
    showNothing(word ? [] : all ? ["No term matches", hint] : ["No terms were found", why]);
    history.replaceState({ where: shownAt, search: byId("search").value, order: byId("order").value }, "");
  }
  if (word) showHeading(word, isNew);
  showOccurrences(word?.occurrences ?? [], isNew); // last, since the heading decides how much room they have
}

function showHeading(word, isNew) {
  const [count, rejected] = [word.occurrences.length, word.occurrences.length - word.kept];
  byId("term-number").textContent = word.terms.length === 1 && !data.query ? `Term ${whereIs(word)}` : "Word";
  showText("transcription", word.name, isNew);
  showText("gloss", glossOf(word), isNew);
  byId("gloss").disabled = !word.name;
  byId("guesses").replaceChildren(...guessesOf(word).map(([gloss, p]) => figured(gloss, `${Math.round(100 * p)}%`)));
  byId("speakers").replaceChildren(...speakersOf(word).map(([name, times]) => figured(name, `${times}×`)));
  byId("parts").replaceChildren(...parts(word));
  byId("alike").replaceChildren(...suggestions(word));
  byId("tally").textContent = counted(count - !!data.query, "occurrence") + (rejected ? `, ${rejected} rejected` : "");
  byId("reject-all").textContent = word.kept ? "Reject all" : "Restore all";
  Object.assign(byId("split"), { hidden: !ticked.size, textContent: `Split off ${ticked.size}…` });
}

function showStatus() {
  const step = journal.done.at(-1);
  byId("unsaved").hidden = !journal.isUnsaved;
  Object.assign(byId("undo"), { disabled: !step, title: step ? `Undo ${step.label} (Ctrl+Z)` : "" });
}

function showProgress() {
  const [share, words] = [lexicon.named(), [...lexicon.words.values()].filter((word) => word.name && word.kept).length];
  byId("named").textContent = `${counted(words, "word")} named, ${(100 * share).toFixed(1)}% of the speech`;
  byId("progress").value = share;
}

/** After the review has changed: by a step taken here, or else in another tab. */
function showReview(step) {
  lexicon.update();
  if (data.query) return showWord();
  showProgress();
  if (step && !step.isWide && !step.undoes && termList.current) keepListing();
  else listTerms(step?.where ?? shownAt);
}

/** A box's text counts once it is left or the page is closed, since on its way to `mama` it passes `ma`. */
function commitText() {
  const [word, name, text] = [shownWord(), cleaned(byId("transcription").value), cleaned(byId("gloss").value)];
  if (!word) return;
  const [isRenamed, isReglossed] = ["transcription", "gloss"].map((id) => byId(id).value !== byId(id).defaultValue);
  for (const id of ["transcription", "gloss"]) byId(id).value = byId(id).defaultValue;
  if (isReglossed) gloss(word, text);
  if (!isRenamed || name === word.name) return;
  if (!word.kept && !data.query) return notify("All of this term is rejected. Restore an occurrence, then name it.");
  const joined = !data.query && lexicon.words.get(name);
  if (!word.terms.length) shownAt = name;
  transcribe([shownWord()], name);
  if (joined) notify(`Merged with the ${counted(joined.kept, "occurrence")} already named “${name}”.`);
}
