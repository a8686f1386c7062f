"""A finished run's recordings, which may have moved or changed since."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpu_utd.errors import InputError
from gpu_utd.records import SAMPLE_RATE, Recording

SAME_LENGTH = 0.05  # seconds by which two decoders, or two formats, may differ on one recording


def has_length(recording: Recording, seconds: float) -> bool:
    """By its known length, or else its file's. A header that says otherwise may be wrong, so then the end is read."""
    from gpu_utd.corpus.audio import read_span
    from gpu_utd.corpus.duration import seconds_of

    if recording.seconds is not None:
        return abs(recording.seconds - seconds) <= SAME_LENGTH
    if abs(seconds_of(recording.path) - seconds) <= SAME_LENGTH:
        return True
    try:
        end = read_span(recording.path, onset := max(seconds - 1, 0.0), seconds + 1)
        return abs(onset + len(end) / SAMPLE_RATE - seconds) <= SAME_LENGTH
    except InputError:
        return False


def has_changed(recording: Recording) -> bool:
    """Whether the file is there, but is no longer what the run read, so that the run's times may not hold."""
    return recording.path.exists() and not has_length(replace(recording, seconds=None), recording.seconds or 0.0)


def relocated(path: Path, run: Path) -> Path:
    """Where a path that a run recorded is now, if it has moved together with the run's folder."""
    if path.exists():
        return path
    parts, homes = path.parts, run.resolve().parents
    tries = (home.joinpath(*parts[start:]) for start in range(1, len(parts)) for home in homes)
    return next((each for each in tries if each.exists()), path)


def located(recordings: Sequence[Recording], run: Path) -> tuple[Recording, ...]:
    """The recordings, with the real paths that they have now."""
    folder_of = cache(lambda folder: relocated(folder, run).resolve())

    def find(path: Path) -> Path:
        beside = folder_of(path.parent) / path.name
        return beside if beside.exists() or path.parent.exists() else relocated(path, run)

    return tuple(replace(each, path=find(each.path)) for each in recordings)


def relative_link(target: Path, folder: Path) -> str | None:
    """`../../audio/a.wav`, or None for a file on another drive."""
    try:
        link = os.path.relpath(target, folder).replace(os.sep, "/")
    except ValueError:
        return None
    return link if link.startswith("../") else f"./{link}"
