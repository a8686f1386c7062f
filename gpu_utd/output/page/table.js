// The review as a table, written and read by the rules of review.py.

const TABLE = { ...data.table, titles: new Map(data.table.titles), answers: new Map(data.table.answers) };

const isFormula = (text) => new RegExp(`^${TABLE.formula}`).test(text);
const asText = (text) => (isFormula(text) ? `'${text}` : text);
const fromText = (text) => (text.startsWith("'") && isFormula(text) ? text.slice(1) : text).normalize("NFC");
const quoted = (cell) => (/["\t\r\n;,]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

/** A word's rows stand together, for whoever reads the table. */
function reviewTable(review, version = "") {
  const lines = [...review].flatMap(([key, facts]) => {
    const { recording, start, end } = stretchOf(key);
    const [onset, offset] = [start, end].map((time) => (time / 1000).toFixed(3));
    const answer = (flag) => (flag ? "yes" : "no");
    const seconds = recording.seconds && (+recording.seconds).toFixed(3);
    return unpack(facts).map(({ name, verdict, heard, alone, gloss }) => {
      const said = [asText(name), answer(verdict), asText(gloss), answer(heard), answer(alone)];
      return [asText(recording.id), onset, offset, ...said, seconds, version];
    });
  });
  lines.sort((a, b) => (a[3] < b[3] ? -1 : +(a[3] > b[3])));
  return [TABLE.columns, ...lines].map((cells) => cells.map(quoted).join("\t") + "\n").join("");
}

// Read as Windows-1252, Chinese, Cyrillic or Japanese gives runs of accents and signs, as does damaged UTF-8.
const SIGN = "[^\\0-\\x7f\\xa0«»‘’“”„…–—]";
const GARBLED = `${SIGN}{3,}|(?<![A-Za-z])${SIGN}{2}(?![A-Za-z])|${SIGN}?[¤¥¦¨¯¶¸]${SIGN}?|Ã${SIGN}`;

/** The text, or null for other bytes; and whether its encoding shows that it holds every letter. */
function decoded(bytes) {
  const utf16 = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  try {
    return [new TextDecoder(utf16 ?? "utf-8", { fatal: true }).decode(bytes), bytes.some((byte) => byte > 127)];
  } catch {
    const text = new TextDecoder("windows-1252").decode(bytes);
    const [garbled, signs] = [GARBLED, SIGN].map((each) => (text.match(new RegExp(each, "g")) ?? []).join("").length);
    return [2 * garbled > signs ? null : text, false];
  }
}

/** The line number and cells of each row that holds something. */
function splitRows(text, delimiter) {
  const end = delimiter === " " ? "[ \\t]+" : `[${delimiter}]`;
  const lines = `${text.replaceAll("\ufeff", "").replace(/\r\n?/g, "\n")}\n`;
  const split = (quote) => [
    ...lines.matchAll(new RegExp(` *(?:${quote}((?:[^"]|"")*)"|([^\\n]*?))(${end}|\\n)`, "gy")),
  ];
  // No spreadsheet wrote quotation marks that do not pair up, or that enclose other rows: those are part of the text.
  const isStray = ([, inQuotes, bare]) => bare?.startsWith('"') || (delimiter === "\t" && /\n.*\t/.test(inQuotes));
  const [found, asQuoted] = [[], split('"')];
  let [line, cells] = [0, []];
  for (const [whole, inQuotes, bare, after] of asQuoted.some(isStray) ? split("(?!)") : asQuoted) {
    cells.push((inQuotes?.replaceAll('""', '"') ?? bare).split(/\s+/).filter(Boolean).join(" "));
    line += whole.split("\n").length - 1;
    if (after !== "\n") continue;
    if (cells.some(Boolean)) found.push([line, cells]);
    cells = [];
  }
  return found;
}

/** Milliseconds from `1.5`, `1,5`, `1.5 s`, `1,001.5` or `0:01:02.5`; null for anything else. */
function parseTime(cell = "") {
  let text = cell
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s'’]/g, "")
    .replace("−", "-");
  if (text.includes(",") && text.includes("."))
    text = text.replaceAll(text.lastIndexOf(",") < text.lastIndexOf(".") ? "," : ".", "");
  const clock = /^(?:(?:(\d+):)?(\d+):)?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:s|secs?|seconds)?$/;
  const [found, hours = 0, minutes = 0, seconds] = text.replaceAll(",", ".").match(clock) ?? [];
  return found ? Math.round(1000 * (3600 * hours + 60 * minutes + +seconds)) : null;
}

const isTimed = (row) => parseTime(row.onset) !== null && parseTime(row.offset) !== null;

function headerOf(cells) {
  const titles = cells.map((cell) =>
    cell
      .normalize("NFC")
      .toLowerCase()
      .replace(/ \(s\)$/, "")
      .replaceAll(" ", "_"),
  );
  const found = [...TABLE.titles].reverse().filter(([title]) => titles.includes(title));
  const columns = Object.fromEntries(found.map(([title, column]) => [column, titles.indexOf(title)]));
  const only = (names) => Object.fromEntries(Object.entries(columns).filter(([name]) => names.includes(name)));
  if (TABLE.format1.every((name) => name in columns)) return only(TABLE.format1);
  return TABLE.columns.slice(0, 3).every((name) => name in columns) && only(TABLE.columns);
}

function tableRows(text, name) {
  const blank = Object.fromEntries([...TABLE.columns, ...TABLE.format1].map((column) => [column, ""]));
  for (const delimiter of ["\t", ";", ",", "|", " "]) {
    let [columns, width, hasHeader] = [
      Object.fromEntries(TABLE.columns.slice(0, 5).map((each, at) => [each, at])),
      5,
      false,
    ];
    const found = [];
    for (const [line, cells] of splitRows(text, delimiter)) {
      const [header, where] = [headerOf(cells), `${name}, line ${line}`];
      if (header) {
        if (!("transcription" in header || "verdict" in header))
          refuse({ where }, "no column has the title 'transcription'");
        [columns, width, hasHeader] = [header, cells.length, true];
        continue;
      }
      const row = { ...blank, where, isFormat1: "rejected" in columns };
      for (const [column, at] of Object.entries(columns)) row[column] = cells[at] ?? "";
      if (isTimed(row) || hasHeader) found.push(row);
      if (cells.slice(width).some(Boolean) && (isTimed(row) || row.run.startsWith("run-"))) {
        refuse(row, "more cells than titles; quote any that hold the delimiter");
      }
    }
    if (found.length || hasHeader) return found;
  }
  throw new Error(`${name} is no review: no row has the titles file, onset, offset and transcription`);
}

function refuse({ where }, problem) {
  throw new Error(`${where}: ${problem}`);
}

/** A spreadsheet drops the zeros of `001`, and people write a file's folder and extension, or leave them out. */
function recordingNamed(id, seconds) {
  const parts = (name) =>
    name
      .toLowerCase()
      .split(/[/\\]/)
      .map((part) => part.replace(/^0+(?=\d+$)/, ""))
      .reverse();
  const isLike = (a, b) => a.every((part, at) => at >= b.length || part === b[at]);
  const names = [id, id.replace(/\.\w{2,4}$/, "")];
  const exact = names
    .map((name) => recordings.get(name))
    .filter(Boolean)
    .slice(0, 1);
  const like = exact.length
    ? exact
    : data.recordings.filter((each) => names.some((name) => isLike(parts(name), parts(each.id))));
  const found = like.filter(
    (each) => seconds === null || Math.abs(each.seconds - seconds / 1000) <= data.naming.sameLength,
  );
  if (found.length > 1) throw new Error(`In the review, '${id}' could be any of several recordings; give its whole id`);
  return found[0] ?? { id, seconds: seconds === null ? "" : seconds / 1000 };
}

function factsIn(tableRows) {
  const [named, known] = [new Map(), new Map()];
  return tableRows.flatMap((row) => {
    const answer = (column, usual) => {
      const given = row[column] ? TABLE.answers.get(row[column].toLowerCase()) : usual;
      return given ?? refuse(row, `${column} is '${row[column]}'; it must be yes, no or empty`);
    };
    const [name, start, end] = [fromText(row.transcription), parseTime(row.onset), parseTime(row.offset)];
    const said = row.transcription + row.verdict + row.heard;
    const isTotal = !/[^\d\s.,]/.test(said) && (!row.file || /total/i.test(row.file));
    if (isTotal || !said || !/\d/.test(row.onset + row.offset)) return []; // a note, or a sum
    if (!isTimed(row) || !(0 <= start && start < end))
      refuse(row, `'${row.onset}' to '${row.offset}' must be rising times in seconds`);
    if (!row.file) refuse(row, "the row names no recording");
    if (end - start > 1000 * TABLE.longest && (name || (end >= 1e6 && end % 1000 === 0))) {
      refuse(row, `no word lasts from ${row.onset} to ${row.offset}; are these seconds?`);
    }
    const recording = held(known, `${row.file_seconds} ${row.file}`, () =>
      recordingNamed(fromText(row.file), parseTime(row.file_seconds)),
    );
    const flags = { verdict: answer("verdict", true), heard: answer("heard", true), alone: answer("alone", false) };
    const fact = { recording, start, end, name, ...flags, gloss: fromText(row.gloss) };
    const above = fact.verdict && name ? held(named, keyOf(fact), () => name) : name;
    return above === name ? [fact] : refuse(row, `this stretch is '${name}' here and '${above}' above; keep one`);
  });
}

/** Facts for each occurrence of the terms that format 1 rows name, and for those that they reject. */
function migrated(tableRows) {
  const whole = (cell) =>
    +(
      cell
        .replace(/^'/, "")
        .match(new RegExp(`^(?:${TABLE.whole})$`))?.[1]
        .replace(/\D/g, "") ?? -1
    );
  const isRun = (row) => row.run.toLowerCase().startsWith("run-");
  const reviewed = new Map(); // by a term's occurrences
  let run = tableRows.find(isRun)?.run.toLowerCase() ?? "no run named";
  for (const row of tableRows) {
    if (isRun(row)) run = row.run.toLowerCase();
    else if (row.run || !row.term) continue;
    const [name, term, place] = [fromText(row.transcription), whole(row.term), whole(row.rejected)];
    if (!name && !row.rejected) continue;
    if (!data.earlier?.[run])
      refuse(
        row,
        `this review numbers the terms of another run (${run}); put it in the folder of that run, and name it there with review=`,
      );
    const occurrences = data.earlier[run][term] ?? refuse(row, `the run has no term '${row.term}'`);
    const own = held(reviewed, occurrences, () => ({ name: "", rejected: new Set() }));
    if (name && (own.name ||= name) !== name)
      refuse(row, `term ${term} is '${name}' here and '${own.name}' above; keep one`);
    if (row.rejected && !(1 <= place && place <= occurrences.length)) {
      refuse(
        row,
        `rejected is '${row.rejected}'; it must be an occurrence of term ${term}, 1 to ${occurrences.length}`,
      );
    }
    own.rejected.add(place - 1);
  }
  return [...reviewed].flatMap(([occurrences, { name, rejected }]) => {
    const first = occurrences.findIndex((_, at) => !rejected.has(at));
    return occurrences.flatMap((span, at) => {
      if (!span || !(name || rejected.has(at))) return [];
      const [verdict, recording] = [!rejected.has(at), data.recordings[span[0]]];
      return [{ recording, start: span[1], end: span[2], name, verdict, heard: !verdict || at === first }];
    });
  });
}

/** Gives the review and its version, if it has one. */
function readTable(bytes, name) {
  const [text, isUnicode] = decoded(bytes);
  if (text === null || text.includes("\0")) {
    throw new Error(`${name} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8`);
  }
  const found = tableRows(text, name);
  for (const row of isUnicode ? [] : found) {
    const [column] = Object.entries(TABLE.lost).find(([column, sign]) => row[column].includes(sign)) ?? [];
    if (column) refuse(row, `'${row[column]}' has probably lost letters; save the original as CSV UTF-8`);
  }
  const facts = [...migrated(found.filter((row) => row.isFormat1)), ...factsIn(found.filter((row) => !row.isFormat1))];
  const versions = distinct(found.map((row) => row.version).filter(Boolean));
  return [reviewOf(facts), versions.length === 1 ? versionOf(versions[0]) : undefined];
}
