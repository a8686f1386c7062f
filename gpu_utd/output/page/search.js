// Which words are listed, and in what order.

const PLAIN = {
  œ: "oe",
  æ: "ae",
  ß: "ss",
  ø: "o",
  ł: "l",
  đ: "d",
  ı: "i",
  ς: "σ",
  "’": "'",
  "‘": "'",
  ʼ: "'",
  ʻ: "'",
  ꞌ: "'",
};
const foldings = new Map();

/** Text as a keyboard without accents, ligatures or curly quotes would give it. */
const folded = (text) =>
  held(foldings, text, () =>
    text
      .toLowerCase()
      .normalize("NFKD")
      .replace(/\p{Mn}/gu, "")
      .replace(/[^ -~]/g, (c) => PLAIN[c] ?? c),
  );

const collator = new Intl.Collator(undefined, { numeric: true });
const mean = (word, value) => word.occurrences.reduce((sum, each) => sum + value(each), 0) / word.occurrences.length;

/** Each order's key for a word: numbers fall, and text rises with the blanks last. Ties go by term number. */
const ORDERS = {
  "Worth naming": () => 0,
  "Unnamed first": (word) => +!word.name,
  "Most frequent": (word) => word.kept,
  "Most speakers": (word) => speakersOf(word).length,
  "Best score": (word) => mean(word, (each) => each.score),
  Longest: (word) => mean(word, lengthOf),
  "Surest gloss": (word) => guessesOf(word)[0]?.[1] ?? 0,
  "Gloss, A to Z": (word) => glossOf(word) || (guessesOf(word)[0]?.[0] ?? ""),
  "Transcription, A to Z": (word) => word.name,
};

const compare = (a, b) => (typeof a === "number" ? b - a : !a - !b || collator.compare(a, b));

/** The groups in which matches are listed, so that the word glossed "fish" is not lost among sentences about fish. */
const GROUPS = [
  "Its name, gloss or number",
  "Part of its name or gloss",
  "In all its occurrences",
  "In most of its occurrences",
  "In a quarter or more",
  "In a few",
];

const search = {
  wanted: "",
  recordings: new Map(), // whether any of a recording's translations holds it

  isIn(text) {
    return Boolean(this.wanted && text) && folded(text).includes(this.wanted);
  },

  /** An element with the text, and the match marked in it. */
  marked(tag, text) {
    const node = element(tag, text, { dir: "auto" });
    if (!this.isIn(text)) return node;
    const letters = text.match(/\P{M}\p{M}*|\p{M}+/gu);
    const owners = letters.flatMap((letter, at) => Array(folded(letter).length).fill(at));
    const first = folded(text).indexOf(this.wanted);
    const [from, to] = [owners[first], owners[first + this.wanted.length - 1] + 1];
    node.replaceChildren(
      letters.slice(0, from).join(""),
      element("mark", letters.slice(from, to).join("")),
      letters.slice(to).join(""),
    );
    return node;
  },

  holds(occurrence) {
    const { speaker, recording } = occurrence;
    if (this.isIn(speaker) || this.isIn(recording.id)) return true;
    const isInAny = held(this.recordings, recording, () =>
      recording.translations.some(([, , text]) => this.isIn(text)),
    );
    return isInAny && translationsOf(occurrence).some((text) => this.isIn(text));
  },

  /** A word's place in GROUPS, or -1, and how many of its occurrences match. */
  match(word) {
    if (!this.wanted) return { group: 0 };
    const [best, ...lesser] = guessesOf(word).map(([gloss]) => gloss);
    const own = [word.name, ...glossOf(word).split("; "), best ?? ""];
    if ([...own.map(folded), ...word.terms.map((term) => `${term.number}`)].includes(this.wanted)) return { group: 0 };
    if (own.some((text) => this.isIn(text))) return { group: 1 };
    const count = word.occurrences.filter((each) => !each.rejected && this.holds(each)).length;
    if (!count) return { group: lesser.some((text) => this.isIn(text)) ? 5 : -1 };
    return { count, group: 2 + (count < word.kept) + (2 * count <= word.kept) + (4 * count < word.kept) };
  },

  find(text, order) {
    this.wanted = folded(text.trim());
    this.recordings.clear();
    const number = (word) => word.terms[0]?.number ?? Number.MAX_SAFE_INTEGER;
    return [...lexicon.words.values()]
      .map((word) => ({ word, ...this.match(word), key: ORDERS[order](word) }))
      .filter(({ group }) => group >= 0)
      .sort((a, b) => a.group - b.group || compare(a.key, b.key) || number(a.word) - number(b.word));
  },
};
