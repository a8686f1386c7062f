"""The speech of a run, saved as it is decoded and then linked into clips/."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gpu_utd.output.report.tape import REEL, Tape, widened
from gpu_utd.records import SAMPLE_RATE, Recording, Samples
from gpu_utd.runtime.files import link_or_copy, write_text

CLIPS = "clips"
INDEX = "tape.json"
_REEL_NAME = re.compile(r"run-[0-9a-f]+-\d+\.js")


def taped(heard: Iterable[tuple[Recording, Samples]], folder: Path) -> Iterator[tuple[Recording, Samples]]:
    """Pass the recordings on unchanged, keeping their speech as a tape in a folder of its own."""
    from gpu_utd.corpus.decoding import PADDING

    shutil.rmtree(folder, ignore_errors=True)  # an earlier report may be playing links to its reels
    folder.mkdir(parents=True, exist_ok=True)
    sizes = []
    tape = Tape(lambda number, script: sizes.append((folder / str(number)).write_bytes(script)))
    for recording, samples in heard:
        whole = [(0.0, len(samples) / SAMPLE_RATE)]
        spans = whole if recording.speech is None else [(turn.onset, turn.offset) for turn in recording.speech]
        tape.add(recording.id, ((part.start, samples[part]) for part in widened(spans, PADDING)))
        yield recording, samples
    tape.end_reel()
    write_text(folder / INDEX, json.dumps({"sizes": sizes, "stretches": tape.stretches}))


class Clips:
    """Tapes end to end. `stretches` is as in a `Tape`."""

    def __init__(self) -> None:
        self.stretches: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        self._reels: list[Path] = []

    def add(self, folder: Path) -> None:
        """A tape that is absent or not whole adds nothing."""
        with suppress(OSError, ValueError):
            tape = json.loads((folder / INDEX).read_bytes())
            reels, start = [folder / str(number) for number in range(len(tape["sizes"]))], len(self._reels) * REEL
            if [reel.stat().st_size for reel in reels] == tape["sizes"]:
                for id_, stretches in tape["stretches"].items():
                    self.stretches[id_] = [(first, length, start + at) for first, length, at in stretches]
                self._reels += reels

    def publish(self, folder: Path, run: str, reels: Iterable[int]) -> None:
        """Make these reels the folder's clips. They carry the run's name, so no older page can play them as its own."""
        (clips := folder / CLIPS).mkdir(exist_ok=True)
        names = {f"{run}-{number}.js": number for number in reels}
        for name, number in names.items():
            link_or_copy(self._reels[number], clips / name)
        for path in clips.iterdir():
            if path.name not in names and _REEL_NAME.fullmatch(path.name):
                path.unlink()
