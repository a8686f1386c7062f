"""The inputs of `bench.commands`: the same perturbed Mboshi speech as many short files, and as one long file."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from bench.corpora import corpus_root
from bench.perturbed import perturbed, scaled, write_rows
from gpu_utd import Source
from gpu_utd.corpus import read_corpus
from gpu_utd.corpus.audio import read_audio
from gpu_utd.records import SAMPLE_RATE, Recording, Samples

SHAPES = ("short", "long")
COPY = 3
FRAME_RATE = 50  # of the precomputed frames
HOP = SAMPLE_RATE // FRAME_RATE
HEADERS = {
    "vad.txt": ("id", "onset", "offset", "speaker"),
    "translations.tsv": ("id", "onset", "offset", "translation"),
    "gold.phn": ("id", "onset", "offset", "label"),
    "gold.wrd": ("id", "onset", "offset", "label"),
}
Span = tuple[float, float, str | None]


def input_root(folder: Path, minutes: int, shape: str) -> Path:
    """A folder corpus with this much speech, and its frames in `frames/`. It is built if it is not there."""
    if not (home := folder / f"{minutes}min").exists():
        partial = home.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        _build(partial, minutes)
        partial.rename(home)
    return home / shape


def _build(home: Path, minutes: int) -> None:
    for shape in SHAPES:
        for name in ("audio", "frames"):
            (home / shape / name).mkdir(parents=True)
    rows: dict[Path, list[tuple]] = {home / shape / name: [HEADERS[name]] for shape in SHAPES for name in HEADERS}
    frames, start = [], 0.0
    with soundfile.SoundFile(home / "long/audio/all.flac", "w", SAMPLE_RATE, 1) as long:
        for recording in _recordings(minutes):
            samples = perturbed(read_audio(recording.path)[0], COPY, recording.id)
            samples = np.pad(samples, (0, -len(samples) % HOP))  # whole frames, so that they can be joined too
            soundfile.write(home / f"short/audio/{recording.id}.flac", samples, SAMPLE_RATE)
            long.write(samples)
            frames.append(_log_spectra(samples))
            np.save(home / f"short/frames/{recording.id}.npy", frames[-1])
            seconds = len(samples) / SAMPLE_RATE
            for name, spans in _annotations(recording).items():
                for onset, offset, text in spans:
                    onset, offset = scaled(onset, COPY), min(scaled(offset, COPY), seconds)
                    if onset < offset:
                        rows[home / "short" / name].append((recording.id, onset, offset, text))
                        rows[home / "long" / name].append(
                            ("all", f"{start + onset:.3f}", f"{start + offset:.3f}", text)
                        )
            start += seconds
    np.save(home / "long/frames/all.npy", np.concatenate(frames))
    for shape in SHAPES:
        rows[home / shape / "known.tsv"] = [
            ("file", "onset", "offset", "word"),
            *rows[home / shape / "gold.wrd"][1::30],
        ]
    for path, table in rows.items():
        write_rows(path, table)


def _recordings(minutes: int) -> Iterator[Recording]:
    left = 60.0 * minutes
    for recording in read_corpus(Source(str(corpus_root("mboshi")))).recordings:
        yield recording
        if (left := left - scaled(recording.speech_seconds, COPY)) <= 0:
            return
    raise SystemExit(f"Mboshi has less than {minutes} minutes of speech")


def _annotations(recording: Recording) -> dict[str, list[Span]]:
    return {
        "vad.txt": [(turn.onset, turn.offset, recording.speaker) for turn in recording.speech or ()],
        "translations.tsv": [(each.onset, each.offset, each.text) for each in recording.translations],
        **{name: _gold(name)[recording.id] for name in ("gold.phn", "gold.wrd")},
    }


@cache
def _gold(name: str) -> dict[str, list[Span]]:
    spans: dict[str, list[Span]] = defaultdict(list)
    for line in (corpus_root("mboshi") / name).read_text(encoding="utf-8").splitlines():
        id_, onset, offset, label = line.split(maxsplit=3)
        spans[id_].append((float(onset), float(offset), label))
    return spans


def _log_spectra(samples: Samples) -> NDArray[np.float16]:
    """What another program might supply: (T * HOP,) to (T, 161)."""
    return np.log(np.abs(np.fft.rfft(samples.reshape(-1, HOP) * np.hanning(HOP))) + 1e-4).astype(np.float16)
