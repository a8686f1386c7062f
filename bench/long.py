"""Whole commands on one long recording, against the very same samples cut in pauses into many files.

The recording is Mboshi's sentences end to end, less some of the silence around each, and the files are those
sentences again. Neither corpus has speakers, translations or gold.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from bench.corpora import untranslated
from bench.discovery import command_seconds
from bench.report import report
from gpu_utd.corpus import read_corpus
from gpu_utd.corpus.audio import read_audio
from gpu_utd.corpus.duration import seconds_of
from gpu_utd.records import SAMPLE_RATE, Recording
from gpu_utd.tensors import FRAME_RATE

FILES_AN_HOUR = 5000 / 3
HOP = SAMPLE_RATE // FRAME_RATE
ENCODERS = {
    "flac": ("flac", {}),
    "opus": ("libopus", {"b": "16k", "application": "voip", "compression_level": "1"}),
    "wav": ("pcm_s16le", {}),
    "mp3": ("libmp3lame", {"b": "32k", "compression_level": "9"}),
}


def in_frames(recording: Recording) -> NDArray[np.int64]:
    """The onset and offset of each turn: (N, 2)."""
    return np.rint([(turn.onset * FRAME_RATE, turn.offset * FRAME_RATE) for turn in recording.speech or ()]).astype(int)


def trimmed(recordings: Sequence[Recording], hours: float) -> NDArray[np.int64]:
    """The first and last frame to keep of each recording, with as much silence around its speech as fits: (R, 2)."""
    lengths = np.array([[int(seconds_of(each.path) * FRAME_RATE)] for each in recordings])
    speech = np.array([in_frames(each).ravel()[[0, -1]] for each in recordings])
    choices = ((speech + np.array([-margin, margin])).clip(0, lengths) for margin in range(FRAME_RATE))
    return min(choices, key=lambda kept: abs(np.diff(kept).sum() - hours * 3600 * FRAME_RATE))


def end_to_end(hours: float) -> tuple[NDArray[np.int16], NDArray[np.int64], list[int]]:
    """The samples, the turns in frames (N, 2), and the frames at which sentences begin, then the last one's end."""
    recordings = read_corpus(untranslated("mboshi")).recordings[: round(hours * FILES_AN_HOUR)]
    kept = trimmed(recordings, hours)
    joins = [0, *np.diff(kept).cumsum().tolist()]
    samples, turns = np.zeros(joins[-1] * HOP, np.int16), []
    for recording, (first, last), start in zip(recordings, kept, joins, strict=False):
        part = read_audio(recording.path)[0][first * HOP : last * HOP]
        samples[start * HOP :][: len(part)] = part.clip(-1, 1) * 32767
        turns.append(start + in_frames(recording).clip(max=last) - first)
    return samples, np.concatenate(turns), joins


def write_audio(path: Path, samples: NDArray[np.int16]) -> None:
    codec, options = ENCODERS[path.suffix[1:]]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, SAMPLE_RATE, dict(options), layout="mono")
        assert isinstance(stream, av.AudioStream)
        for start in range(0, len(samples), 1 << 18):
            frame = av.AudioFrame.from_ndarray(samples[None, start : start + (1 << 18)], format="s16", layout="mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def write_corpus(root: Path, suffix: str, samples: NDArray[np.int16], turns: NDArray, cuts: list[int]) -> None:
    """`vad.txt` comes last, so a corpus that has one is whole."""
    shutil.rmtree(root / "audio", ignore_errors=True)
    (root / "audio").mkdir(parents=True)
    rows = []
    for number, (start, end) in enumerate(pairwise(cuts)):
        write_audio(root / "audio" / f"part{number:04}.{suffix}", samples[start * HOP : end * HOP])
        within = (turns[(start <= turns[:, 0]) & (turns[:, 0] < end)] - start) / FRAME_RATE
        rows += [f"part{number:04} {onset:.2f} {offset:.2f}\n" for onset, offset in within]
    (root / "vad.txt").write_text("".join(rows))


def build(folder: Path, hours: float, formats: list[str]) -> dict[tuple[str, str], Path]:
    """The root of each corpus by format and shape. Only those that the folder lacks are made."""
    roots = {
        (suffix, shape): folder / f"{hours:g}h-{suffix}-{shape}" for suffix in formats for shape in ("one", "many")
    }
    if missing := {key: root for key, root in roots.items() if not (root / "vad.txt").exists()}:
        samples, turns, joins = end_to_end(hours)
        for (suffix, shape), root in missing.items():
            write_corpus(root, suffix, samples, turns, joins if shape == "many" else [0, joins[-1]])
    return roots


def seconds_and_gigabytes(root: Path, speech: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as parent:
        out, detection = Path(parent, "run"), ["corpus.vad=null"] if speech == "detected" else []
        seconds = command_seconds("+corpus=folder", f"corpus.root={root}", *detection, "device=cpu", f"out={out}")
        manifest = json.loads((out / "run.json").read_text())
    print(root.name, speech, manifest["seconds"], flush=True)
    return seconds, manifest["peak_bytes"] / 1e9


def compare(one: Path, many: Path, speech: str) -> dict[str, object]:
    (one_time, one_peak), (many_time, many_peak) = (seconds_and_gigabytes(root, speech) for root in (one, many))
    return {
        "speech": speech,
        "files": len(list((many / "audio").iterdir())),
        "one: seconds": one_time,
        "many: seconds": many_time,
        "time ratio": one_time / many_time,
        "one: peak GB": one_peak,
        "many: peak GB": many_peak,
        "memory ratio": one_peak / many_peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=ENCODERS, default=["flac", "opus"])
    parser.add_argument("--hours", type=float, default=3.0)
    parser.add_argument("--folder", type=Path, help="where to keep the corpora, and to find them next time")
    arguments = parser.parse_args()
    with nullcontext(arguments.folder) if arguments.folder else tempfile.TemporaryDirectory() as folder:
        roots = build(Path(folder), arguments.hours, arguments.formats)
        with tempfile.TemporaryDirectory() as out:  # so that no timed run pays for compiling
            command_seconds("+corpus=demo", "corpus.vad=null", "device=cpu", f"out={out}")
        rows = [
            {"format": suffix, **compare(roots[suffix, "one"], roots[suffix, "many"], speech)}
            for suffix in arguments.formats
            for speech in ("given", "detected")
        ]
    report("long", rows, f"{arguments.hours:g} h of Mboshi at 16 kHz, as one recording and as many files")


if __name__ == "__main__":
    main()
