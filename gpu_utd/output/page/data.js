// The page's data as objects, and the few helpers that every script uses. Times are in milliseconds.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** The only way that text enters the page, so users' text is never read as markup. */
function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const cleaned = (text) => text.normalize("NFC").split(/\s+/).filter(Boolean).join(" ");
const distinct = (items) => [...new Set(items)];

/** The value of `key`, made on first use. */
function held(map, key, make) {
  if (!map.has(key)) map.set(key, make(key));
  return map.get(key);
}

function notify(message) {
  byId("notice").textContent = message;
  clearTimeout(notify.timer);
  notify.timer = setTimeout(() => (byId("notice").textContent = ""), 7000);
}

/** A line above the lists, which stays until one of its buttons is pressed. */
function offer(id, text, actions) {
  byId(id)?.remove();
  const line = byId("offers").appendChild(element("p", "", { id }));
  line.append(element("span", text, { dir: "auto" }));
  for (const [label, action] of Object.entries(actions)) {
    line.append(element("button", label, { onclick: () => (line.remove(), action(), occurrenceList.focus()) }));
  }
}

/** Gives the value of the button that closed the dialog, which is empty after Esc. */
function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => (dialog.onclose = () => (occurrenceList.focus(), done(dialog.returnValue))));
}

const recordings = new Map(data.recordings.map((each) => [each.id, Object.assign(each, { rows: [] })]));

/** The run's own terms and their occurrences, which no review changes. A query's page has one, led by the query. */
const terms = new Map();
const rows = data.occurrences.start.map((start, id) => {
  const { term: numbers, recording, speaker, end, score } = data.occurrences;
  const term = held(terms, numbers?.[id] ?? 0, (number) => ({
    number,
    glosses: data.glosses?.[number] ?? [],
    rows: [],
  }));
  const row = {
    id,
    term,
    recording: data.recordings[recording[id]],
    speaker: data.speakers[speaker[id]],
    start,
    end: end[id],
    score: score[id],
  };
  term.rows.push(row);
  row.recording.rows.push(row);
  return row;
});

/** The translations over an occurrence's middle, or else those that it reaches into. */
function translationsOf({ start, end, recording }) {
  const reached = recording.translations.filter((each) => each[0] < end && each[1] > start);
  const middle = (start + end) / 2;
  const over = reached.filter(([onset, offset]) => onset <= middle && middle < offset);
  return (over.length ? over : reached).map((each) => each[2]);
}
