"""Open and seek through libsndfile, around its faults: WAV, FLAC, AIFF, SPHERE and Ogg."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import soundfile

from gpu_utd.corpus.mixing import BLOCK
from gpu_utd.records import Samples

ENDLESS = 1 << 40  # more samples than any recording has
VORBIS_PACKET = 4096  # frames at most
VORBIS_PAGE = 255 * VORBIS_PACKET


class UnfinishedWavError(Exception):
    """The header gives too short a length: the recorder stopped before it could write the last one."""


LEFT_TO_FFMPEG = (soundfile.SoundFileError, EOFError, MemoryError, UnfinishedWavError)


def _is_unfinished(path: Path, log: str) -> bool:
    """Whether libsndfile's log of a WAV's chunks ends at the samples while much else follows, and it is no tag."""
    sizes = re.search(r"\nRIFF : (\d+)(?s:.*)\ndata : \d+\n((?:\*\*\*.*\n)*)(?:End\n)?$", log)
    if sizes is None:
        return False
    stray = re.search(r"at position (\d+)", sizes[2])
    end = int(stray[1]) if stray else int(sizes[1]) + 8
    if path.stat().st_size < end + 1024:
        return False
    with path.open("rb") as file:
        file.seek(end)
        return not re.search(b"ID3|id3|APET|LIST", file.read(5))


@contextmanager
def open_sound(path: Path) -> Iterator[soundfile.SoundFile]:
    """The file, or EOFError where libsndfile would misjudge its length or cannot seek in it."""
    if path.suffix.lower() == ".mp3":  # libsndfile stops at an estimate of the length
        raise EOFError
    with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
        if file.format in ("WAV", "WAVEX") and _is_unfinished(path, file.extra_info):
            raise UnfinishedWavError
        if not 0 < file.frames < ENDLESS or file.format == "MP3" or not file.seekable():
            raise EOFError
        yield file


def _seek(file: soundfile.SoundFile, frame: int) -> None:
    if file.subtype != "VORBIS":
        file.seek(frame)
        return
    # libsndfile misplaces a seek into the last page or up to two seconds ahead, and may garble the packet after one.
    safe = max(min(frame - 2 * VORBIS_PACKET, file.frames - VORBIS_PAGE), 0)
    if not safe - 3 * file.samplerate <= file.tell() <= frame:
        file.seek(safe)
    for _ in file.blocks(BLOCK, frames=frame - file.tell(), dtype="int16"):
        pass


def read_blocks(file: soundfile.SoundFile, start: int, stop: int) -> Iterator[Samples]:
    _seek(file, start)
    for first in range(start, stop, BLOCK):
        block = file.read(frames := min(BLOCK, stop - first), dtype="float32", always_2d=True)
        if len(block) < frames:
            raise EOFError
        yield block
