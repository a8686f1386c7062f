// The review as this browser has it: the facts that the page was written with, and each step taken since.
//
// A review maps a stretch's key to its facts, as text so that two can be compared. A step changes some stretches, and
// knows what they were before. That gives Undo, and tells what was in any table that was saved on the way.

const NONE = "[]";
const JOURNALS = "gpu_utd work ";

/** The recording's length is part of the key, since the times mean nothing in a recording that was cut. */
const keyOf = ({ recording, start, end }) => `${start} ${end} ${recording.seconds} ${recording.id}`;

function stretchOf(key) {
  const [, start, end, seconds, id] = key.match(/^(\S+) (\S+) (\S*) (.*)$/s);
  return { start: +start, end: +end, recording: { id, seconds } };
}

const unpacked = new Map();
const unpack = (text = NONE) =>
  held(unpacked, text, () =>
    JSON.parse(text).map(([name, verdict, heard, alone, gloss]) => ({ name, verdict, heard, alone, gloss })),
  );

function pack(facts) {
  const texts = facts.map((f) => JSON.stringify([f.name, +!!f.verdict, +!!f.heard, +!!f.alone, f.gloss ?? ""]));
  return `[${distinct(texts).sort()}]`;
}

/** From facts that each have their recording, start and end. */
function reviewOf(facts) {
  const stretches = new Map();
  for (const fact of facts) held(stretches, keyOf(fact), () => []).push(fact);
  return new Map([...stretches].map(([key, own]) => [key, pack(own)]));
}

/** What the steps come to: the facts of each stretch before the first and after the last, where those differ. */
function netChanges(steps) {
  const net = new Map();
  for (const [key, before, after] of steps.flatMap((step) => step.changes))
    held(net, key, () => [key, before])[2] = after;
  return [...net.values()].filter(([, before, after]) => before !== after);
}

function replayed(review, steps) {
  const result = new Map(review);
  for (const [key, , after] of netChanges(steps)) {
    if (after === NONE) result.delete(key);
    else result.set(key, after);
  }
  return result;
}

/** A saved table's version names the journal that saved it, the moment, and the review that its page began with. */
function versionOf(text) {
  const [, by, at, parent] = text.match(/^v_(\w+)_(\d+)_(\w+)$/) ?? [];
  return by && { by, at: +at, parent, text };
}

/** Whether a table of this version already takes account of a step in the journal of `author`. */
function hasSeen(version, step, author) {
  if (!version) return false;
  return version.by === author ? step.at <= version.at : step.from?.by === version.by && step.from.at <= version.at;
}

/** Browsers give a page about 5 MB, so each recording's name and each set of facts is stored once. */
function journalText({ steps, ...rest }) {
  const texts = new Map();
  const number = (text) => held(texts, text, () => texts.size);
  const short = ([key, before, after]) => {
    const [, start, end, recording] = key.match(/^(\S+) (\S+) (.*)$/s);
    return [+start, +end, number(recording), number(before), number(after)];
  };
  const stored = steps.map((step) => ({ ...step, changes: step.changes.map(short) }));
  return JSON.stringify({ ...rest, steps: stored, texts: [...texts.keys()] });
}

function journalFrom(text) {
  const { texts, steps, ...rest } = JSON.parse(text);
  const long = ([start, end, recording, before, after]) => [
    `${start} ${end} ${texts[recording]}`,
    texts[before],
    texts[after],
  ];
  return { ...rest, steps: steps.map((step) => ({ ...step, changes: step.changes.map(long) })) };
}

/** What the browser keeps under keys that begin so, by the rest of the key. It may forbid us to look. */
function storedUnder(prefix) {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
    return new Map(keys.sort().map((key) => [key.slice(prefix.length), localStorage.getItem(key)]));
  } catch {
    return new Map();
  }
}

function store(key, text) {
  try {
    localStorage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

const journal = {
  // Two copies of a run folder each have their own, and so do two queries that were given one file name.
  place:
    location.pathname +
    (data.query ? `#${rows[0].start}-${rows[0].end}-${encodeURIComponent(rows[0].recording.id)}` : ""),
  written: reviewOf(
    data.review.facts.map(([number, start, end, name, verdict, heard, alone, gloss]) => {
      return { recording: data.recordings[number], start, end, name, verdict, heard, alone, gloss };
    }),
  ),
  version: versionOf(data.review.version), // of that review
  state: { by: Math.random().toString(36).slice(2, 8), savedAt: 0, declined: {}, steps: [] },
  review: new Map(),
  text: null, // as last read or stored
  isKept: true, // false while the browser refuses to keep it
  onChange() {},

  /** Take up what another tab, or an earlier visit, has stored. Gives whether there was anything. */
  load() {
    const text = storedUnder(JOURNALS + this.place).get("");
    if (text === this.text || !this.isKept) return false;
    this.text = text;
    if (text) this.state = journalFrom(text);
    this.state.steps = this.state.steps.filter((step) => !hasSeen(this.version, step, this.state.by));
    this.review = replayed(this.written, this.state.steps);
    return true;
  },

  keep() {
    const wasKept = this.isKept;
    this.isKept = store(JOURNALS + this.place, (this.text = journalText(this.state)));
    if (wasKept && !this.isKept) {
      offer("unkept", "This browser will not keep your work. Use Save review before you close the page.", { OK() {} });
    }
  },

  /** Later than every step and save so far, whatever the clock says. */
  now() {
    const { steps, savedAt, downloadedAt = 0 } = this.state;
    return Math.max(
      Date.now(),
      (steps.at(-1)?.at ?? 0) + 1,
      savedAt + 1,
      downloadedAt + 1,
      (this.version?.at ?? 0) + 1,
    );
  },

  /** `after` maps keys to their new facts. `about` holds the step's label, and whatever else it should remember. */
  take(after, about) {
    const changes = [...after].map(([key, facts]) => [key, this.review.get(key) ?? NONE, facts]);
    const step = { ...about, at: this.now(), changes: changes.filter((change) => change[1] !== change[2]) };
    if (!step.changes.length && !step.from && step.name === undefined) return;
    this.state.steps.push(step);
    this.review = replayed(this.review, [step]);
    this.keep();
    this.onChange(step);
  },

  /** The steps that stand, latest last. */
  get done() {
    const undone = new Set(this.state.steps.map((step) => step.undoes));
    return this.state.steps.filter((step) => !step.undoes && !undone.has(step.at));
  },

  /** A step of its own, since a table may have been saved in between. */
  undo() {
    const step = this.done.at(-1);
    if (!step) return;
    const before = new Map(step.changes.map(([key, facts]) => [key, facts]));
    this.take(before, { undoes: step.at, where: step.where, name: step.name && "" });
    notify(`Undone: ${step.label}`);
  },

  get isUnsaved() {
    return this.state.steps.some((step) => step.at > this.state.savedAt && step.changes.length);
  },

  /** Remember something that is no step. */
  note(values) {
    Object.assign(this.state, values);
    this.keep();
    this.onChange();
  },
};
