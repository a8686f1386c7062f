// The keyboard.

const TYPING = 1500; // the longest pause within a word that someone types
const LISTENING = 500; // the shortest pause in which someone has heard a term

function step(by) {
  if (termList.hasFocus) return chooseTerm(termList.index + by);
  occurrenceList.focus();
  if (occurrenceList.select(occurrenceList.index + by)) playCurrent();
}

function type(id) {
  byId(id).focus();
  byId(id).select();
}

const KEYS = {
  arrowdown: () => step(1),
  arrowup: () => step(-1),
  arrowright: () => occurrenceList.focus(),
  arrowleft: () => termList.focus(),
  " ": () => playCurrent(),
  enter: () => playCurrent(),
  escape: stopPlaying,
  c: () => playCurrent(true),
  a: playOn,
  n: () => chooseTerm(termList.index + 1),
  p: () => chooseTerm(termList.index - 1),
  t: () => type("transcription"),
  g: () => type("gloss"),
  "/": () => type("search"),
  "?": () => ask(byId("keys")),
  s: saveReview,
};

/** Keys that act on the current occurrence. */
const MARKS = { x: toggleRejected, y: toggleChecked, m: toggleTicked };

/** On an Arabic or Cyrillic keyboard, a letter counts as the Latin one in its place. */
function keyName({ key, code }) {
  return (/^[^ -~]$/u.test(key) && code.startsWith("Key") ? code.slice(3) : key).toLowerCase();
}

/** The letters pressed in a row. Someone who types a word outside the box must change nothing by it. */
const letters = { keys: "", quick: "", at: -Infinity, since: 0, isWord: false };
const endLetters = () => (letters.at = -Infinity);

/** Gives whether the key may act. Typing gives itself away, and then what it has done is undone. */
function isMeant(key, event) {
  const [isLetter, pause] = [/^\p{L}$/u.test(event.key), event.timeStamp - letters.at];
  if (!isLetter || pause > TYPING) Object.assign(letters, { keys: "", quick: "", since: journal.now(), isWord: false });
  if (!isLetter) return true;
  const quick = (pause < LISTENING ? letters.quick : "") + key;
  Object.assign(letters, { keys: letters.keys + key, quick, at: event.timeStamp });
  // A letter that is no shortcut; a mark just after a move; or a word such as `pax`, spelt with shortcuts alone.
  letters.isWord ||=
    !(key in KEYS || key in MARKS) || /[np][xym]$/.test(quick) || (/[xy]/.test(quick) && new Set(quick).size > 2);
  if (!letters.isWord) return true;
  // Only the last few letters can be of this word.
  for (const _ of letters.keys.slice(-4).match(/[xy]/g) ?? [])
    if (journal.done.at(-1)?.at >= letters.since) journal.undo();
  letters.keys = "";
  notify("To type a transcription, first press T or click its box.");
  return false;
}

function isInView(node) {
  const { left, top, height } = node.getBoundingClientRect();
  return node.contains(document.elementFromPoint(left + 10, top + height / 2));
}

function mark(action) {
  if (!occurrenceList.row) return;
  if (isInView(occurrenceList.row)) action();
  else occurrenceList.reveal();
}

function onKey(event) {
  const [{ target }, key] = [event, keyName(event)];
  if (event.isComposing || event.altKey || document.querySelector("dialog[open]") || ["shift", "dead"].includes(key))
    return;
  const isBox = target.matches("input:not([type=checkbox])");
  let action = key in MARKS ? () => event.repeat || mark(MARKS[key]) : KEYS[key];
  if (event.ctrlKey || event.metaKey) {
    action =
      key === "s"
        ? () => (commitText(), saveReview())
        : key === "z" && !isBox && !event.shiftKey && (() => journal.undo());
  } else if (isBox) {
    const list = target.id === "search" ? termList : occurrenceList;
    if (key === "escape" && list === occurrenceList) target.value = target.defaultValue;
    action =
      ["enter", "escape", "arrowdown"].includes(key) &&
      (() => (target.blur(), list.focus(), list === termList && key !== "escape" && playCurrent()));
    endLetters();
  } else if (!isMeant(key, event)) {
    action = () => {};
  } else if (
    target.matches("select") ? !/^[a-z/?]$/.test(key) : target.matches("button, input") && [" ", "enter"].includes(key)
  ) {
    return;
  }
  if (action) {
    event.preventDefault();
    action();
  }
}
