"""Large corpora, made of perturbed copies of a real one.

`python -m bench.perturbed FOLDER [--corpus mboshi] [--copies 1 2 4 10]` builds them and prints their roots.
Each copy has its own speed, spectral tilt and noise, and is the same in a corpus of any size.
"""

import argparse
import math
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

from bench.corpora import untranslated
from gpu_utd.corpus import read_corpus
from gpu_utd.corpus.audio import read_audio
from gpu_utd.records import SAMPLE_RATE, Recording, Samples

SLOWEST, FASTEST = 0.85, 1.15
RANGES = (0, -1, 1, -2, 2)  # of speed, for each ten copies: any closer, and a run would leave them out as duplicates
MOST_TILT = 0.5  # the weight of the previous sample, either way: 9.5 dB from one end of the spectrum to the other
NOISE_DECIBELS = (25.0, 35.0)  # below the recording's mean power
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@cache
def perturbation(copy: int) -> tuple[float, float, float]:
    """A copy's speed, its tilt, and the amplitude of its noise as a share of the recording's."""
    random = np.random.default_rng(copy)
    place = (0.4 + copy % 10 * GOLDEN_RATIO) % 1  # the first N of these are well apart, whatever N is
    speed = round((SLOWEST + place * (FASTEST - SLOWEST)) * (FASTEST / SLOWEST) ** RANGES[copy // 10], 3)
    return speed, random.uniform(-MOST_TILT, MOST_TILT), 10 ** (-random.uniform(*NOISE_DECIBELS) / 20)


def scaled(seconds: float, copy: int) -> float:
    """Where a moment of the source recording falls in a copy."""
    return round(seconds / perturbation(copy)[0], 3)


def source_of(id_: str) -> str:
    """The id of the real recording that `COPY/ID` was made from."""
    return id_.partition("/")[2]


def perturbed(samples: Samples, copy: int, id_: str) -> Samples:
    speed, tilt, noise = perturbation(copy)
    changed = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, "MQ")
    changed[1:] += tilt * changed[:-1]
    uniform = np.random.default_rng([copy, zlib.crc32(id_.encode())]).random(len(changed), np.float32) - 0.5
    deviation = noise * math.sqrt(np.square(changed).mean())
    changed += uniform * (deviation * math.sqrt(12))  # its variance is a twelfth
    changed /= max(np.abs(changed).max(), 1.0)
    step = 2.0 ** math.floor(math.log2(max(deviation, 2**-15)))  # bits below the noise would double the files' size
    return (np.round(changed / step) * step).clip(-1, 1 - step)


def write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


def _write_missing_copies(recording: Recording, copies: int, store: Path) -> None:
    paths = {copy: store / f"{copy:02}" / f"{recording.id}.flac" for copy in range(copies)}
    if missing := {copy: path for copy, path in paths.items() if not path.exists()}:
        samples, _ = read_audio(recording.path)
        for copy, path in missing.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".partial")
            changed = (perturbed(samples, copy, recording.id) * 2**15).astype(np.int16)
            soundfile.write(draft, changed, SAMPLE_RATE, format="FLAC", compression_level=0)
            draft.replace(path)


def perturbed_corpus(name: str, copies: int, folder: Path) -> Path:
    """The root of a folder corpus with ids `COPY/ID`, speech segments and speakers. Audio already built is reused."""
    recordings = read_corpus(untranslated(name)).recordings
    store, root = folder / name / "copies", folder / name / f"x{copies}"
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_write_missing_copies, copies=copies, store=store), recordings, chunksize=64))
    (root / "audio").mkdir(parents=True, exist_ok=True)
    speech: list[tuple] = []
    speakers = [("id", "speaker")]
    for copy in range(copies):
        if not (link := root / "audio" / f"{copy:02}").is_symlink():
            link.symlink_to(Path("../..", store.name, link.name))
        for each in recordings:
            id_ = f"{link.name}/{each.id}"
            speech += [(id_, scaled(turn.onset, copy), scaled(turn.offset, copy)) for turn in each.speech or ()]
            speakers.append((id_, f"{each.speaker}-{link.name}"))
    write_rows(root / "vad.txt", speech)
    write_rows(root / "speakers.tsv", speakers)
    return root


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--corpus", default="mboshi")
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 2, 4, 10])
    arguments = parser.parse_args()
    perturbed_corpus(arguments.corpus, max(arguments.copies), arguments.folder)  # so that each source is decoded once
    for number in arguments.copies:
        print(perturbed_corpus(arguments.corpus, number, arguments.folder))
