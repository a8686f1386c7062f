// The list of one word's occurrences: each to see, hear, trim, check, reject or move.

const BESIDE = 150; // shown on each side of the longest occurrence
const PAUSE = 350; // between occurrences played in a row
const SHORTEST = 30; // that edges may be dragged to
const NUDGE = 10; // by which an arrow key moves an edge

const ticked = new Set(); // ids of the occurrences that are chosen for a split
let viewLength = 0; // a word's spectrograms share one time scale, so that they can be compared
let playingAll = null;

const viewOf = ({ start, end }) => ({ start: (start + end - viewLength) / 2, length: viewLength });
const percentIn = (view, time) => `${(100 * (time - view.start)) / view.length}%`;
const isQuery = (occurrence) => Boolean(data.query) && occurrence.id === 0;

function clock(time) {
  const hundredths = Math.round(time / 10);
  const [hours, minutes] = [Math.floor(hundredths / 360000), Math.floor(hundredths / 6000) % 60];
  const seconds = ((hundredths % 6000) / 100).toFixed(2).padStart(5, "0");
  return hours ? `${hours}:${`${minutes}`.padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

const undrawn = new IntersectionObserver((seen) => seen.filter((each) => each.isIntersecting).forEach(draw));

async function draw({ target: canvas }) {
  undrawn.unobserve(canvas);
  const { occurrence, view } = canvas;
  try {
    const passage = await passageAround(occurrence);
    if (canvas.isConnected && canvas.view === view) drawSpectrogram(canvas, passage, occurrence, view);
  } catch (error) {
    notify(error.message);
  }
}

function occurrenceRow() {
  const row = fromTemplate("occurrence-row");
  row.querySelectorAll(".edge").forEach((handle) => makeDraggable(handle, row));
  row.onclick = ({ target }) => {
    if (target.closest(".edge")) return;
    occurrenceList.select(row.index);
    occurrenceList.focus();
    if (target.closest(".reject")) toggleRejected();
    else if (target.closest(".check")) toggleChecked();
    else if (target.closest(".tick")) toggleTicked();
    else if (target.closest("button") || getSelection().isCollapsed) playCurrent(Boolean(target.closest(".context")));
  };
  return row;
}

function markOccurrence(row, occurrence, isCurrent) {
  const { speaker, recording, start, end, score, rejected, heard, name, term } = occurrence;
  const [part, word, view] = [(selector) => row.querySelector(selector), shownWord(), viewOf(occurrence)];
  const number = isQuery(occurrence) ? "Query" : row.index + !data.query;
  const states = { current: isCurrent, rejected, query: isQuery(occurrence) };
  for (const [state, holds] of Object.entries(states)) row.classList.toggle(state, Boolean(holds));
  part(".number").textContent = number;
  part(".tick").checked = ticked.has(occurrence.id);
  part(".reject").textContent = rejected ? "Restore" : "Reject";
  part(".check").ariaPressed = Boolean(heard && name === word.name && name && !rejected);
  part(".play").ariaLabel = isQuery(occurrence) ? "Play the query" : `Play occurrence ${number}`;
  const origin =
    name !== word.name
      ? `in the review as “${name}”`
      : !term
        ? "from the review"
        : word.terms.length > 1 && `term ${term.number}`;
  const place = [
    speaker,
    recording.id,
    `${clock(start)}–${clock(end)}`,
    score !== null && `score ${score.toFixed(2)}`,
    origin,
  ];
  const shown = JSON.stringify([place, start, end, viewLength, search.wanted]);
  if (row.shown === shown) return;
  row.shown = shown;
  part(".translations").replaceChildren(...translationsOf(occurrence).map((text) => search.marked("p", text)));
  part(".place").replaceChildren();
  for (const text of place.filter(Boolean))
    part(".place").appendChild(element("span")).append(search.marked("bdi", text));
  for (const handle of row.querySelectorAll(".edge")) showEdge(handle, view, occurrence[handle.dataset.edge]);
  undrawn.observe(Object.assign(part("canvas"), { occurrence, view }));
}

function showEdge(handle, view, time) {
  handle.style.left = percentIn(view, time);
  Object.assign(handle, { ariaValueNow: time, ariaValueText: clock(time) });
}

function makeDraggable(handle, row) {
  const { edge } = handle.dataset;
  const allowed = (time) => {
    const { start, end, recording } = row.item;
    const [least, most] =
      edge === "start" ? [0, end - SHORTEST] : [start + SHORTEST, 1000 * recording.seconds || Infinity];
    return Math.round(Math.min(most, Math.max(least, time)));
  };
  const moveTo = (time) => {
    const { start, end } = row.item;
    if (time !== row.item[edge]) moveEdges(shownWord(), row.item, { start, end, [edge]: time });
    showEdge(handle, viewOf(row.item), row.item[edge]);
    playCurrent();
  };
  handle.onpointerdown = (down) => {
    const [view, { width }] = [viewOf(row.item), handle.parentElement.getBoundingClientRect()];
    const timeAt = ({ clientX }) => allowed(row.item[edge] + ((clientX - down.clientX) / width) * view.length);
    handle.setPointerCapture(down.pointerId);
    handle.onpointermove = (move) => showEdge(handle, view, timeAt(move));
    handle.onpointerup = (up) => moveTo(timeAt(up));
    handle.onlostpointercapture = () => {
      handle.onpointermove = handle.onpointerup = null;
      showEdge(handle, viewOf(row.item), row.item[edge]);
      occurrenceList.focus();
    };
  };
  handle.onkeydown = (event) => {
    const by = { ArrowLeft: -NUDGE, ArrowRight: NUDGE }[event.key];
    if (!by) return;
    event.stopPropagation();
    moveTo(allowed(row.item[edge] + by));
    occurrenceList.row.querySelector(`[data-edge=${edge}]`).focus();
  };
}

const occurrenceList = new LazyList(byId("occurrences"), 16, {
  keyOf: (occurrence) => `${occurrence.id} ${occurrence.row ? "" : occurrence.name}`,
  makeRow: occurrenceRow,
  markRow: markOccurrence,
});

/** A word that is new to the list opens at its first match, or else at its best example. */
function showOccurrences(occurrences, isNew) {
  viewLength = occurrences.reduce((most, each) => Math.max(most, lengthOf(each)), 0) + 2 * BESIDE;
  const first = (test) => occurrences.findIndex((each) => test(each) && (!isNew || !each.rejected));
  let index = isNew ? first((each) => search.holds(each)) : first((each) => each.id === occurrenceList.current?.id);
  if (index < 0) index = isNew ? first(() => true) : occurrenceList.index;
  if (isNew) {
    stopPlaying();
    undrawn.disconnect();
  }
  occurrenceList.show(occurrences, index, isNew);
}

const needName = () => notify("Type the word's transcription first.");

function toggleRejected() {
  const [word, occurrence] = [shownWord(), occurrenceList.current];
  if (data.query && !word.name) return needName(); // or the hit would belong to no term at all
  if (occurrence.name !== word.name) return notify(`The review has this as “${occurrence.name}”, so it stays that.`);
  reject(word, [occurrence], !occurrence.rejected);
  const now = lexicon.occurrences[occurrence.id];
  if (now && !now.rejected && !occurrence.rejected) notify(`It is back in ${titleOf(lexicon.ofTerm(now.term))}.`);
}

function toggleChecked() {
  const [word, occurrence] = [shownWord(), occurrenceList.current];
  if (!word.name) return needName();
  check(word, occurrence, occurrenceList.row.querySelector(".check").ariaPressed !== "true");
}

function toggleTicked() {
  const { id } = occurrenceList.current;
  if (!ticked.delete(id)) ticked.add(id);
  occurrenceList.select(occurrenceList.index);
  showWord();
}

/** Gives true if the occurrence was heard to its end. */
async function play(occurrence, row, inContext) {
  const playhead = row?.querySelector(".playhead");
  let sweep;
  try {
    const isWhole = await player.play(occurrence, inContext, (start, end) => {
      sweep = playhead?.animate({ left: [start, end].map((time) => percentIn(viewOf(occurrence), time)) }, end - start);
      row?.classList.add("playing");
    });
    if (isWhole) listened.add(occurrence.id);
    return isWhole;
  } catch (error) {
    notify(error.message);
    return false;
  } finally {
    sweep?.cancel();
    row?.classList.toggle("playing", playhead.getAnimations().length > 0); // it may have been started again
  }
}

function playCurrent(inContext = false) {
  stopPlaying();
  if (occurrenceList.current) play(occurrenceList.current, occurrenceList.row, inContext);
}

function stopPlaying() {
  player.stop();
  playingAll = null;
  byId("play-all").textContent = "Play all";
}

/** From the current occurrence to the last, passing over the rejected ones. */
async function playOn() {
  stopPlaying();
  const mine = (playingAll = {});
  byId("play-all").textContent = "Stop";
  for (let index = occurrenceList.index; index < occurrenceList.items.length && playingAll === mine; index++) {
    if (occurrenceList.items[index].rejected) continue;
    occurrenceList.select(index);
    if (!(await play(occurrenceList.current, occurrenceList.row))) break;
    await new Promise((done) => setTimeout(done, PAUSE));
  }
  if (playingAll === mine) stopPlaying();
}
