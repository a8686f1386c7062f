"""The speech that a page plays: saved on tapes as it is decoded, and then linked into clips/.

A tape is stretches of speech end to end, a byte a sample, cut into reels. A page opened from disk may load scripts but
not read files, so each reel is a script. page/sound.js plays them.
"""

import base64
import json
import math
import re
import shutil
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np

from gpu_utd.corpus.turns import merge_turns
from gpu_utd.records import SAMPLE_RATE, Corpus, Recording, Samples, Skipped, Turn
from gpu_utd.runtime.files import link_or_copy, write_bytes, write_text

CLIPS = "clips"
INDEX = "tape.json"
REEL = 1 << 18  # samples, 16 s: a browser loads one for each occurrence in view
MU = 255
LEVELS = 127
_REEL_NAME = re.compile(r"run-[0-9a-f]+-\d+\.js")

# By recording id: a stretch's first sample in the recording, its length, and its place on the tape.
Index = dict[str, list[tuple[int, int, int]]]


def mu_law(samples: Samples, peak: float) -> bytes:
    """Signed bytes on a logarithmic scale that ends at `peak`, so a faint recording loses no more than a loud one."""
    level = np.abs(samples)
    level *= MU / peak
    level += 1
    np.log(level, out=level)
    level *= LEVELS / math.log1p(MU)
    return np.rint(np.copysign(level, samples, out=level), out=level).astype(np.int8).tobytes()


def _script(codes: bytes | bytearray) -> bytes:
    return b'takeReel("%b");\n' % base64.b64encode(codes)


class Tape:
    """`save` is given each reel's number and script as the reel fills."""

    def __init__(self, save: Callable[[int, bytes], object]) -> None:
        self.index: Index = defaultdict(list)
        self._save = save
        self._reels = 0
        self._codes = bytearray()

    def add(self, id_: str, stretches: Iterable[tuple[int, Samples]]) -> None:
        """A recording's stretches in order, each with the number of its first sample."""
        stretches = [(first, samples) for first, samples in stretches if len(samples)]
        peak = max((float(max(samples.max(), -samples.min())) for _, samples in stretches), default=0.0)
        for first, samples in stretches:
            self.index[id_].append((first, len(samples), self._reels * REEL + len(self._codes)))
            while len(samples):
                room = REEL - len(self._codes)
                self._codes += mu_law(samples[:room], max(peak, 1e-9))
                samples = samples[room:]
                if len(self._codes) == REEL:
                    self.end_reel()

    def end_reel(self) -> None:
        if self._codes:
            self._save(self._reels, _script(self._codes))
            self._reels += 1
            self._codes.clear()


def in_samples(seconds: float) -> int:
    return round(min(max(seconds, 0.0), 1e9) * SAMPLE_RATE)  # JSON has no infinity


def sample_spans(turns: Iterable[Turn] | None) -> list[tuple[int, int]]:
    """The turns, whoever speaks, as disjoint spans of samples in order. None is the whole recording."""
    merged = merge_turns([Turn(0.0, math.inf)] if turns is None else (Turn(t.onset, t.offset) for t in turns))
    return [(in_samples(turn.onset), in_samples(turn.offset)) for turn in merged]


def within(spans: Sequence[tuple[int, int]], first: int, last: int) -> list[tuple[int, int]]:
    """The parts of sorted, disjoint spans that lie from `first` to `last`."""
    start = bisect_right(spans, first, key=lambda span: span[1])
    near = takewhile(lambda span: span[0] < last, (spans[at] for at in range(start, len(spans))))
    return [(max(low, first), min(high, last)) for low, high in near]


def taped(decoded: Iterable[tuple[Recording, Samples]], folder: Path) -> Iterator[tuple[Recording, Samples]]:
    """Pass the recordings on unchanged, keeping their speech as a tape in a folder of its own."""
    shutil.rmtree(folder, ignore_errors=True)  # an earlier report may be playing links to its reels
    folder.mkdir(parents=True, exist_ok=True)
    sizes = []
    tape = Tape(lambda number, script: sizes.append((folder / str(number)).write_bytes(script)))
    for recording, samples in decoded:
        spans = sample_spans(recording.speech) if recording.has_sound else ()
        tape.add(recording.id, ((first, samples[first:last]) for first, last in spans))
        yield recording, samples
    tape.end_reel()
    write_text(folder / INDEX, json.dumps({"sizes": sizes, "stretches": tape.index}))


def write_clips(folder: Path, name: str, recordings: Sequence[Recording], tapes: Sequence[Path]) -> Index:
    """Make the recordings' speech, and no other sound, the folder's clips. What is on no tape is decoded again.

    The reels carry the page's `name`, so that no older page can play them as its own.
    """
    index: Index = {}
    reels: list[Path] = []
    spare = folder / f".partial-{CLIPS}"
    try:
        for tape in tapes:
            _append(tape, index, reels)
        if missing := [each for each in recordings if each.id not in index]:
            _tape(missing, spare)
            _append(spare, index, reels)
        speech = {each.id: _speech_on_tape(each, index.get(each.id, ())) for each in recordings}
        _publish(folder / CLIPS, name, reels, speech)
    finally:
        shutil.rmtree(spare, ignore_errors=True)
    return speech


def _append(folder: Path, index: Index, reels: list[Path]) -> None:
    """A tape that is absent or not whole adds nothing."""
    with suppress(OSError, ValueError, LookupError):
        tape = json.loads((folder / INDEX).read_bytes())
        paths, start = [folder / str(number) for number in range(len(tape["sizes"]))], len(reels) * REEL
        if [path.stat().st_size for path in paths] == tape["sizes"]:
            index |= {id_: [(*span, start + at) for *span, at in spans] for id_, spans in tape["stretches"].items()}
            reels += paths


def _tape(recordings: list[Recording], folder: Path) -> None:
    from gpu_utd.corpus import decode

    results = decode(Corpus(tuple(recordings)))
    decoded = ((each.recording, each.samples) for each in results if not isinstance(each, Skipped))
    deque(taped(decoded, folder), maxlen=0)  # the page says so where it has no sound


def _speech_on_tape(recording: Recording, stretches: Iterable[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    speech = sample_spans(recording.speech)
    return [
        (low, high - low, at + low - first)
        for first, length, at in stretches
        for low, high in within(speech, first, first + length)
    ]


def _publish(clips: Path, name: str, reels: Sequence[Path], index: Index) -> None:
    """A tape may hold sound that the run has left out. A reel with any is copied without it, and the others linked."""
    wanted: dict[int, list[slice]] = defaultdict(list)
    for _, length, at in (stretch for stretches in index.values() for stretch in stretches):
        for number in range(at // REEL, (at + length - 1) // REEL + 1):
            wanted[number].append(slice(max(at - number * REEL, 0), min(at + length - number * REEL, REEL)))
    clips.mkdir(parents=True, exist_ok=True)
    names = {f"{name}-{number}.js": number for number in wanted}
    for file, number in names.items():
        if _is_all_of(reels[number], wanted[number]):
            link_or_copy(reels[number], clips / file)
            continue
        codes, kept = base64.b64decode(reels[number].read_bytes().split(b'"')[1]), bytearray(REEL)
        for part in wanted[number]:
            kept[part] = codes[part]
        write_bytes(clips / file, _script(kept[: max(part.stop for part in wanted[number])]))
    for path in clips.iterdir():
        if path.name not in names and _REEL_NAME.fullmatch(path.name):
            path.unlink()


def _is_all_of(reel: Path, parts: Sequence[slice]) -> bool:
    samples = sum(part.stop - part.start for part in parts)
    return reel.stat().st_size == len(_script(b"")) + 4 * math.ceil(samples / 3)
