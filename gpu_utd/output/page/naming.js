// The review laid over the terms, by the rules of naming.py, and the edits that change it.
//
// A word is what the list shows: all the terms and occurrences with one name, or else one term that has none.

const sharedBy = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);
const lengthOf = (span) => span.end - span.start;
const meet = (a, b) => 2 * sharedBy(a, b) >= Math.min(lengthOf(a), lengthOf(b));

const places = new Map();

/** A stretch with the row that it lies on, if any; or null, if it is in none of this page's recordings. */
function placeOf(key) {
  return held(places, key, () => {
    const { start, end, recording: named } = stretchOf(key);
    const recording = recordings.get(named.id);
    if (`${recording?.seconds}` !== named.seconds) return null;
    const place = { key, recording, start, end, row: null, share: 0, covered: [] };
    for (const row of recording.rows) {
      if (row.end <= start || row.start >= end) continue;
      const shared = sharedBy(row, place);
      const share = meet(row, place) ? shared / (lengthOf(row) + lengthOf(place) - shared) : 0;
      if (share > place.share) Object.assign(place, { row, share });
      if (2 * shared >= lengthOf(row)) place.covered.push(row);
    }
    return place;
  });
}

function placedFacts() {
  return [...journal.review].flatMap(([key, text]) => {
    const [place, facts] = [placeOf(key), unpack(text)];
    const isDenied = (fact) => facts.some((other) => !other.verdict && ["", fact.name].includes(other.name));
    return place ? facts.filter((fact) => !fact.verdict || !isDenied(fact)).map((fact) => ({ ...place, fact })) : [];
  });
}

function termNames(placed) {
  if (data.query) return new Map([[terms.get(0), queryName(placed)]]);
  const [tallies, totals, names] = [new Map(), new Map(), new Map()];
  const spokenFor = new Set();
  const naming = placed.filter(({ fact, row }) => row && fact.verdict && fact.name);
  for (const { fact, row, share } of naming.sort((a, b) => b.share - a.share || a.start - b.start || a.end - b.end)) {
    const isExample = row.score === 1 && fact.heard;
    if (isExample ? spokenFor.has(row) : share < data.naming.alike || fact.alone) continue;
    if (isExample) spokenFor.add(row);
    const tally = held(
      held(tallies, row.term, () => new Map()),
      fact.name,
      (name) => ({ name, yes: 0, heard: 0 }),
    );
    tally.yes++;
    tally.heard += fact.heard;
    totals.set(fact.name, (totals.get(fact.name) ?? 0) + 1);
  }
  for (const [term, byName] of tallies) {
    const all = [...byName.values()].sort((a, b) => b.yes + b.heard - a.yes - a.heard || (a.name < b.name ? -1 : 1));
    const isEnough = ({ name, yes, heard }) => heard || 4 * yes >= term.rows.length || 2 * yes > totals.get(name);
    names.set(term, all.find(isEnough)?.name ?? "");
  }
  return names;
}

/** The word that a query looks for: the one last typed, or else the one that the review has for the query itself. */
function queryName(placed) {
  const own = placed.find(({ fact, row, share }) => fact.verdict && row === rows[0] && share >= data.naming.alike);
  return journal.done.findLast((step) => step.name !== undefined)?.name ?? own?.fact.name ?? "";
}

/** An occurrence for each row, then for each fact that meets none. `facts` are those that speak of it. */
function occurrencesUnder(placed, names) {
  const all = rows.map((row) => {
    const { id, term, recording, speaker, start, end, score } = row; // several times faster than spreading it
    return { id, term, recording, speaker, start, end, score, row, name: names.get(term) ?? "", facts: [] };
  });
  const strayAt = (place, more) => {
    const { key: id, recording, start, end, fact, row } = place;
    const speaker = row?.speaker ?? recording.speaker;
    all.push({ id, recording, start, end, speaker, score: null, name: fact.name, facts: [place], ...more });
  };
  const sure = (a, b) => b.fact.heard - a.fact.heard || b.share - a.share || a.start - b.start || a.end - b.end;
  for (const place of placed.filter(({ fact }) => fact.verdict).sort(sure)) {
    const { name, heard, alone, gloss } = place.fact;
    const own = all[place.row?.id];
    if (own && !own.stated) {
      const { start, end } = heard || (place.share < data.naming.alike && name !== own.name) ? place : own;
      Object.assign(own, { start, end, name: name || own.name, stated: true, heard, alone, gloss, facts: [place] });
    } else if (own && own.facts[0].fact.name === name && meet(own.facts[0], place)) {
      own.facts.push(place);
    } else if (name) {
      strayAt(place, { stated: true, heard, alone, gloss });
    }
  }
  for (const place of placed.filter(({ fact }) => !fact.verdict)) {
    const { name } = place.fact;
    const wide = !name && place.share < data.naming.exact ? place.covered : [];
    for (const own of distinct([place.row, ...wide].filter(Boolean)).map((row) => all[row.id])) {
      if (own.heard || !["", own.name].includes(name)) continue;
      own.rejected = true;
      if (wide.length < 2 && own.row === place.row) own.facts.push(place);
    }
    if (name && !place.row) strayAt(place, { rejected: true });
  }
  return all;
}

const lexicon = {
  words: new Map(), // by name, or by term for those without one
  occurrences: [],
  names: new Map(), // by term

  update() {
    const placed = placedFacts();
    this.names = termNames(placed);
    this.occurrences = occurrencesUnder(placed, this.names);
    this.words = new Map();
    const wordOf = (key, name) => held(this.words, key, () => ({ name, terms: [], occurrences: [], kept: 0 }));
    for (const term of terms.values()) {
      const name = this.names.get(term) ?? "";
      wordOf(name || term, name).terms.push(term);
    }
    const loose = (each) => [each.recording.id, `${each.start}`.padStart(9, "0")].join();
    const strays = data.query ? [] : this.occurrences.slice(rows.length).sort((a, b) => (loose(a) < loose(b) ? -1 : 1));
    for (const each of [...this.occurrences.slice(0, rows.length), ...strays]) {
      const word = data.query ? this.ofTerm(each.term) : wordOf(each.name || each.term, each.name);
      word.occurrences.push(each);
      word.kept += !each.rejected;
    }
    for (const [key, word] of this.words) {
      if (!word.occurrences.length || !(word.terms.length || word.kept)) this.words.delete(key);
    }
  },

  ofTerm(term) {
    return this.words.get(this.names.get(term) || term);
  },

  /** A word's `where` finds it again after it has been renamed or merged. */
  at(where) {
    return typeof where === "number" ? this.ofTerm(terms.get(where)) : this.words.get(where);
  },

  /** The share of the speech that lies in a named occurrence. */
  named() {
    let [speech, named] = [0, 0];
    const spans = new Map();
    for (const each of this.occurrences)
      if (each.name && !each.rejected) held(spans, each.recording, () => []).push(each);
    for (const { stretches } of recordings.values()) for (const [, length] of stretches) speech += length / PER_MS;
    for (const own of spans.values()) {
      let reached = 0;
      for (const { start, end } of own.sort((a, b) => a.start - b.start)) {
        named += Math.max(0, end - Math.max(start, reached));
        reached = Math.max(reached, end);
      }
    }
    return Math.min(1, named / speech || 0);
  },
};

const whereIs = (word) => word.terms[0]?.number ?? word.name;
const titleOf = (word) => word.name || `Term ${whereIs(word)}`;
const glossOf = (word) => distinct(word?.occurrences.map((each) => each.gloss).filter(Boolean)).join("; ");

/** The guesses of a word's terms, each term weighing as much as it has occurrences. */
function guessesOf(word) {
  if (word.terms.length === 1) return word.terms[0].glosses;
  const [sums, size] = [new Map(), word.terms.reduce((sum, term) => sum + term.rows.length, 0)];
  for (const { glosses, rows } of word.terms) {
    for (const [gloss, p] of glosses) sums.set(gloss, (sums.get(gloss) ?? 0) + (p * rows.length) / size);
  }
  return [...sums].sort((a, b) => b[1] - a[1]).slice(0, 5);
}

/** Names with their numbers of occurrences, the commonest first. */
function speakersOf(word) {
  const counts = new Map();
  for (const { speaker } of word.occurrences) if (speaker) counts.set(speaker, (counts.get(speaker) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

// Edits

const listened = new Set(); // ids of the occurrences that were played to their end

/** One step. `changes` maps occurrences to what differs in them; those of `words` are all stated as they now show. */
function edit(words, changes, about) {
  const restated = new Map();
  for (const word of words) {
    for (const each of word.occurrences.filter((each) => each.name === word.name)) {
      const own = { ...each, heard: each.heard || listened.has(each.id), ...changes.get(each) };
      if (own.name || changes.has(each)) restated.set(each, own);
    }
    // Those that left its terms must not come to name them, as the facts of the others go.
    for (const each of word.terms.flatMap((term) => term.rows).map((row) => lexicon.occurrences[row.id])) {
      if (each.name !== word.name)
        restated.set(each, { ...each, alone: true, ...restated.get(each), ...changes.get(each) });
    }
  }
  const kept = [...restated.values()].filter((own) => own.name && !own.rejected);
  for (const name of distinct(kept.map((own) => own.name))) {
    const same = kept.filter((own) => own.name === name);
    if (!lexicon.words.has(name) && !same.some((own) => own.heard)) same[0].heard = true; // a new word's example
  }
  // A term with nothing left to name it has no name, so what was rejected from it is rejected from any term.
  const named = new Set(kept.filter((own) => !own.alone).map((own) => own.term));
  for (const [each, own] of restated) {
    const isOfItsTerm = own.term && each.name === (lexicon.names.get(own.term) ?? "");
    if (own.rejected && isOfItsTerm && !data.query && !named.has(own.term)) own.name = "";
  }
  const after = new Map();
  const drop = (key, isGone) =>
    after.set(
      key,
      (after.get(key) ?? unpack(journal.review.get(key))).filter((f) => !isGone(f)),
    );
  for (const each of restated.keys()) for (const { key, fact } of each.facts) drop(key, (other) => other === fact);
  for (const own of restated.values()) {
    const { name, row, rejected, isRestored } = own;
    const hasOwnEdges = row && (own.start !== row.start || own.end !== row.end);
    const isWorthARow = name || (row && (rejected || isRestored || (own.heard && hasOwnEdges)));
    if (!isWorthARow || (own.id === 0 && data.query?.isOutside)) continue;
    const key = keyOf(rejected && row ? row : own);
    drop(key, (other) => other.name === name || (!rejected && (other.verdict || !other.name)));
    const alone = own.alone || data.query; // a query's hits say nothing of the terms that they lie on
    const heard = rejected || isRestored || own.heard;
    after.get(key).push({ name, verdict: !rejected, heard, alone, gloss: !rejected && name ? own.gloss : "" });
  }
  journal.take(new Map([...after].map(([key, facts]) => [key, pack(facts)])), { where: whereIs(words[0]), ...about });
}

const alike = (occurrences, change) => new Map(occurrences.map((each) => [each, change]));
const ownOf = (word) => word.occurrences.filter((each) => each.name === word.name);

/** Words that get one name become one. */
function transcribe(words, name) {
  const glosses = distinct([lexicon.words.get(name), ...words].map(glossOf).filter(Boolean)).join("; ");
  const changes = alike(words.flatMap(ownOf), { name, gloss: glosses });
  const label = name ? `naming ${words.map(titleOf).join(" and ")} “${name}”` : `clearing “${words[0].name}”`;
  edit(distinct([...words, lexicon.words.get(name) ?? words[0]]), changes, { label, ...(data.query && { name }) });
}

function gloss(word, text) {
  edit([word], alike(ownOf(word), { gloss: text }), { label: `the gloss of “${word.name}”` });
}

function takeOut(word, term) {
  const own = word.occurrences.filter((each) => each.term === term);
  edit([word], alike(own, { name: "" }), { label: `taking term ${term.number} out of “${word.name}”` });
}

function split(word, occurrences, name) {
  const change = { name, alone: true, heard: true, rejected: false, gloss: glossOf(lexicon.words.get(name)) };
  edit([word], alike(occurrences, change), {
    label: `moving ${counted(occurrences.length, "occurrence")} to “${name}”`,
  });
}

function reject(word, occurrences, rejected) {
  const gloss = glossOf(word);
  // One that lies inside a much longer rejection can be restored only by a fact of its own.
  const change = (each) => ({
    rejected,
    gloss,
    heard: occurrences.length === 1,
    isRestored: !rejected && each.facts.every(({ fact }) => fact.verdict),
  });
  const label = `${rejected ? "rejecting" : "restoring"} ${counted(occurrences.length, "occurrence")} of ${titleOf(word)}`;
  edit([word], new Map(occurrences.map((each) => [each, change(each)])), { label });
}

function check(word, occurrence, heard) {
  listened.delete(occurrence.id);
  edit([word], alike([occurrence], { heard, name: word.name, rejected: false }), {
    label: `a check in ${titleOf(word)}`,
  });
}

/** The edges stay on the occurrence that the run found, or it would show again beside them. */
function moveEdges(word, occurrence, edges) {
  if (occurrence.row && !meet(occurrence.row, edges)) return notify("That is too far from what the run found.");
  edit([word], alike([occurrence], { ...edges, heard: true, rejected: false }), {
    label: `new edges in ${titleOf(word)}`,
  });
}
