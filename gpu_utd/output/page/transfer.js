// Work that leaves the page or joins it: saved and opened tables, a query's hits, and what the browser holds elsewhere.

function saveReview() {
  const at = journal.now();
  const table = reviewTable(journal.review, `v_${journal.state.by}_${at}_${data.review.digest}`);
  // Without the byte-order mark, Excel would not read the table as UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", table], { type: "text/tab-separated-values" }));
  element("a", "", { href, download: TABLE.file }).click();
  journal.note({ downloadedAt: at });
  // No browser tells a page whether a download was refused.
  const advice = data.query
    ? "open it in the report with Open review"
    : "move it into the run folder, in place of any older one";
  offer("arrived", `Your browser is downloading ${TABLE.file}; ${advice}.`, {
    "It is there": () => journal.note({ savedAt: at }),
    "It did not arrive"() {},
  });
}

function described(facts) {
  const said = ({ name, verdict, gloss }) =>
    verdict ? (name ? `“${name}”` : "new edges") + (gloss && ` (${gloss})`) : name ? `not “${name}”` : "rejected";
  return unpack(facts).map(said).join(", ") || "neither named nor rejected";
}

/** Gives the keys for which the other side was chosen, or null. Stretches that differ in one way are one question. */
async function askAbout(conflicts, theirs, source) {
  const questions = new Map();
  for (const key of conflicts) {
    held(questions, JSON.stringify([journal.review.get(key), theirs.get(key)].map(described)), () => []).push(key);
  }
  const lines = [...questions].map(([sides, keys], number) => {
    const [line, { recording, start }] = [fromTemplate("conflict-row"), stretchOf(keys[0])];
    line.querySelector("legend").textContent =
      `${counted(keys.length, "occurrence")}, as in ${recording.id} at ${clock(start)}`;
    line.querySelectorAll("input").forEach((input) => (input.name = number));
    line
      .querySelectorAll("bdi")
      .forEach((text, side) => (text.textContent = `${side ? source : "This page"}: ${JSON.parse(sides)[side]}`));
    return Object.assign(line, { keys });
  });
  byId("questions").replaceChildren(...lines);
  const answer = await ask(byId("conflicts"));
  if (!answer) return null;
  return lines
    .filter((line) => answer === "all" || line.querySelectorAll("input")[1].checked)
    .flatMap((line) => line.keys);
}

/** Apply what differs between `base` and `theirs` in these keys, asking where this page has changed it too. */
async function merge({ theirs, base = new Map(), keys = theirs.keys(), isChangedHere = () => false, source, from }) {
  const [taken, conflicts] = [[], []];
  for (const key of keys) {
    const [was, their, our] = [base, theirs, journal.review].map((review) => review.get(key) ?? NONE);
    if (their === was || their === our) continue;
    if (our === was && !isChangedHere(key)) taken.push(key);
    else if (described(their) !== described(our)) conflicts.push(key);
  }
  const chosen = conflicts.length ? await askAbout(conflicts, theirs, source) : [];
  if (!chosen) return false;
  const after = new Map([...taken, ...chosen].map((key) => [key, theirs.get(key) ?? NONE]));
  const elsewhere = [...after.keys()].filter((key) => !placeOf(key)).length;
  journal.take(after, { label: `opening ${source}`, from, isWide: true });
  const note = elsewhere
    ? `, ${elsewhere.toLocaleString("en")} of them in recordings that this run lacks or has at another length`
    : "";
  notify(after.size ? `From ${source}: ${counted(after.size, "change")}${note}.` : `Nothing in ${source} is new.`);
  return true;
}

function changedIn(steps) {
  const keys = new Set(steps.flatMap((step) => step.changes).map(([key]) => key));
  return (key) => keys.has(key);
}

/** A table with no version only adds and corrects. One that a page saved may also have had rows deleted. */
async function openReview(file) {
  const [theirs, version] = readTable(new Uint8Array(await file.arrayBuffer()), file.name);
  const { steps, by } = journal.state;
  const isKin = !version || version.text === data.review.version || version.parent === data.review.digest;
  const isOutdated = !isKin && version.at < journal.version?.at; // so what it has may have been removed since
  const base = replayed(
    isKin ? journal.written : [],
    steps.filter((step) => hasSeen(version, step, by)),
  );
  const isChanged = changedIn(steps.filter((step) => !hasSeen(version, step, by)));
  await merge({
    theirs,
    base,
    keys: distinct([...theirs.keys(), ...(version ? base.keys() : [])]),
    isChangedHere: (key) => isOutdated || isChanged(key),
    source: file.name,
    from: version?.by === by ? undefined : version,
  });
  if (theirs.size === journal.review.size && [...theirs].every(([key, facts]) => journal.review.get(key) === facts)) {
    journal.note({ savedAt: journal.now() });
  }
}

/** Firefox keeps each page's storage apart, so a query's hits travel in the link. */
function sendToReport(word) {
  if (!word.name) return needName();
  edit([word], new Map(), { label: `naming the hits “${word.name}”` });
  const hits = replayed([], journal.state.steps);
  journal.note({ savedAt: journal.now() });
  location.href = `${data.query.report}#${new URLSearchParams({ word: word.name, hits: reviewTable(hits) })}`;
}

async function takeHits() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("hits")) return;
  history.replaceState(history.state, "", location.href.split("#")[0]);
  const [theirs] = readTable(new TextEncoder().encode(`\ufeff${given.get("hits")}`), "the query");
  if (await merge({ theirs, source: "the query" })) listTerms(given.get("word"));
}

/** A format 1 report kept "12" for term 12's transcription, and "12/3" for its third occurrence's rejection. */
async function takeFormat1Work() {
  for (const run of Object.keys(data.earlier)) {
    const stored = storedUnder(`gpu_utd ${run} `);
    const entries = [...stored].filter(([key]) => /^\d/.test(key));
    if (!entries.length || stored.get("moved") === JSON.stringify(entries)) continue;
    const tableRows = entries.map(([key, text]) => {
      const [term, rejected = ""] = key.split("/");
      return { run, term, rejected, transcription: rejected ? "" : asText(cleaned(text)), where: "The earlier report" };
    });
    const about = { isChangedHere: changedIn(journal.state.steps), source: "the earlier report" };
    if ((await merge({ theirs: reviewOf(migrated(tableRows)), ...about })) && journal.isKept) {
      store(`gpu_utd ${run} moved`, JSON.stringify(entries));
    }
  }
}

/** Unsaved work on these recordings from another page: that of last week's run, or of this folder before it moved. */
function offerOtherWork() {
  for (const [place, text] of storedUnder(JOURNALS)) {
    if (place === journal.place) continue;
    const other = journalFrom(text);
    if (other.by === journal.version?.by && other.savedAt < journal.version.at) {
      store(JOURNALS + place, journalText(Object.assign(other, { savedAt: journal.version.at }))); // it did arrive
    }
    const brought = journal.state.steps.findLast((step) => step.from?.by === other.by)?.from;
    const steps = other.steps.filter(
      (step) => ![journal.version, brought].some((seen) => hasSeen(seen, step, other.by)),
    );
    const changes = netChanges(steps).filter(([key]) => placeOf(key));
    const at = steps.at(-1)?.at;
    if (!changes.length || at <= Math.max(other.savedAt, journal.state.declined[other.by] ?? 0)) continue;
    const theirs = new Map(changes.map(([key, , after]) => [key, after]));
    const base = new Map(changes.map(([key, before]) => [key, before]));
    const source = unescapedPath(place.split("#")[0]).split("/").slice(-3).join("/");
    offer(`work-${other.by}`, `This browser holds unsaved work on these recordings, from ${source}.`, {
      "Add it here": () => merge({ theirs, base, source, from: { by: other.by, at } }),
      "Leave it": () => journal.note({ declined: { ...journal.state.declined, [other.by]: at } }),
    });
  }
}

const unescapedPath = (path) => new URLSearchParams(`path=${path.replace(/[+&]/g, encodeURIComponent)}`).get("path");
