// Start the page: a run's report, or the one list of a query.

function offerDialog(id, label, contents) {
  byId(id).append(...contents);
  Object.assign(byId(`show-${id}`), { textContent: label, hidden: !contents.length, onclick: () => ask(byId(id)) });
}

const refused = (error) => offer("refused", `${error.message}.`, { OK() {} });

async function startReport() {
  byId("order").append(...Object.keys(ORDERS).map((name) => element("option", name)));
  const { where = 0, search: text = "", order } = history.state ?? {};
  byId("search").value = text;
  if (order in ORDERS) byId("order").value = order;
  // A search goes to its best match, and clearing it stays on the term that was found.
  byId("search").oninput = ({ target }) => {
    listTerms(target.value.trim() ? null : shownAt);
    showWord(true);
  };
  byId("order").onchange = () => listTerms();
  showProgress();
  listTerms(where);
  termList.focus();
  await takeFormat1Work().catch(refused);
  await takeHits().catch(refused);
  offerOtherWork();
}

function startQuery() {
  Object.assign(byId("send"), { hidden: !data.query.report, onclick: () => sendToReport(shownWord()) });
  byId("save").classList.toggle("primary", !data.query.report);
  showWord(true);
  occurrenceList.focus();
}

const paragraphs = (lines = []) => lines.map((line) => element("p", line));
const plots = (data.plots ?? []).map(([src, alt]) => element("img", "", { src, alt }));
document.body.className = data.query ? "query" : "report";
byId("summary").textContent = data.summary;
offerDialog("scores", "Scores", [...paragraphs(data.scores), ...plots]);
offerDialog("warnings", "Warnings", paragraphs(data.warnings));
byId("show-keys").onclick = KEYS["?"];
byId("play-all").onclick = () => {
  occurrenceList.focus();
  if (playingAll) return stopPlaying();
  occurrenceList.select(0);
  playOn();
};
byId("transcription").onblur = byId("gloss").onblur = () => document.hasFocus() && commitText();
byId("reject-all").onclick = () => {
  const word = shownWord();
  reject(word, word.occurrences, word.kept > 0);
  occurrenceList.focus();
};
byId("split").onclick = splitTicked;
byId("undo").onclick = () => (journal.undo(), occurrenceList.focus());
byId("save").onclick = () => (saveReview(), occurrenceList.focus());
byId("open").onclick = () => byId("chosen").click();
byId("chosen").onchange = async ({ target }) => {
  const [file] = target.files;
  byId("refused")?.remove();
  await openReview(file).catch(refused);
  target.value = ""; // or choosing the same file again would do nothing
  occurrenceList.focus();
};
addEventListener("keydown", onKey);
addEventListener("pointerdown", endLetters);
for (const event of ["storage", "pageshow", "focus"]) addEventListener(event, () => journal.load() && showReview());
addEventListener("resize", () => termList.reveal());
addEventListener("pagehide", commitText);
addEventListener("beforeunload", (event) => {
  commitText();
  if (journal.isUnsaved && !journal.isKept) event.preventDefault();
});

journal.load();
journal.onChange = (step) => (step ? showReview(step) : showStatus());
lexicon.update();
if (data.query) startQuery();
else startReport();
