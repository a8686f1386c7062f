"""The files of speech toolkits: NIST's RTTM, and a Kaldi data folder, whose keys `segments` and `wav.scp` explain."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpu_utd.corpus.recordings import MEDIA, Names, nfc, split_suffix
from gpu_utd.corpus.tables import SPACES, Form, Table, read_table, read_text, split_rows
from gpu_utd.errors import InputError
from gpu_utd.records import Skipped

WAV_SCP, SEGMENTS, UTT2SPK, TEXT = "wav.scp", "segments", "utt2spk", "text"
_WORD = re.compile(r"\"([^\"]*)\"|'([^']*)'|([^\s|]+)")
_MOVES_TIMES = {"trim", "speed", "tempo", "pad", "silence", "-ss", "-af"}  # in sox and ffmpeg
_RTTM_ROW = re.compile(r"^[ \t]*SPEAKER\s.*\s<?NA>?\s", re.MULTILINE)
_RTTM_TURN = re.compile(  # the name of a recording or a speaker may have spaces
    r"SPEAKER (?P<id>.+?) \S+ (?P<onset>-?\.?\d\S*) (?P<duration>-?\.?\d\S*) \D\S* \D\S* (?P<speaker>.+?)"
    r"( <?NA>?| -?\d\.\d+){0,2}"
)


def read_rttm(path: Path, text: str) -> Table | None:
    """The SPEAKER rows, or None if the text is no RTTM."""
    if not _RTTM_ROW.search(text):
        return None
    turns = {}
    for line, cells in split_rows(text, SPACES):
        if cells[0] == "SPEAKER":
            if not (turn := _RTTM_TURN.fullmatch(" ".join(cells)[:1000])):
                raise InputError(f"{path}, line {line}: expected 'SPEAKER file 1 onset duration <NA> <NA> speaker'")
            turns[line] = turn
    columns = {role: [turn[role] for turn in turns.values()] for role in _RTTM_TURN.groupindex}
    return Table(path, list(turns), columns, {})


def _files(scp: Path) -> Iterator[tuple[str, str | None]]:
    """Each key with its file. A command is never run: it stands for the one file that it converts, or for none."""
    for key, entry in re.findall(r"^\s*(\S+)[ \t]+(.*\S)", read_text(scp), re.MULTILINE):
        if not entry.endswith("|"):
            yield key, entry.strip("\"'")
            continue
        words = ["".join(groups) for groups in _WORD.findall(entry)]
        files = [word for word in words if split_suffix(word)[1] in MEDIA]
        yield key, files[0] if len(files) == 1 and _MOVES_TIMES.isdisjoint(words) else None


def listed_recordings(scp: Path) -> tuple[dict[str, Path], list[Skipped]]:
    """Paths by key. A relative one starts at the working directory, or at the recipe's folder above wav.scp."""
    paths, skipped = {}, []
    for key, file in sorted(_files(scp), key=lambda entry: entry[0]):
        places = (folder / file for folder in (Path(), *scp.absolute().parents)) if file else ()
        if path := next(filter(Path.is_file, places), None):
            paths[nfc(key)] = path
        else:
            reason = "not found" if file else "made by a command, and commands are never run"
            skipped.append(Skipped(file or f"{key} in {scp}", reason))
    return paths, skipped


def speakers_beside(segments: Path) -> Path | None:
    """The utt2spk of the Kaldi folder that `segments` is, or is in."""
    segments = segments / SEGMENTS if segments.is_dir() else segments
    return file if segments.name == SEGMENTS and (file := segments.with_name(UTT2SPK)).is_file() else None


def with_keys(names: Names, table: Path) -> Names:
    """The names, and the keys of the wav.scp beside a table."""
    if not (scp := table.with_name(WAV_SCP)).is_file():
        return names
    ids = {key: names.candidates(file) for key, file in _files(scp) if file}
    return Names(names.paths, {nfc(key): found[0] for key, found in ids.items() if len(found) == 1})


def by_utterance(path: Path, text: str, role: str, names: Names) -> Table | None:
    """`utt2spk` or `text` with the recording and times of each utterance, or None if it is no such file."""
    if path.name not in (UTT2SPK, TEXT) or not (segments := path.with_name(SEGMENTS)).is_file():
        return None
    form = Form(("key id onset offset",), ("key", "id", "onset", "offset"))
    table = read_table(segments, read_text(segments), form, names.candidates)
    values = {key: " ".join(words) for _, (key, *words) in split_rows(text, SPACES)}
    # Where the speakers are unknown, Kaldi has each utterance be its own.
    column = ["" if values.get(key, key) == key else values[key] for key in table.columns["key"]]
    return Table(segments, table.lines, {**table.columns, role: column}, {})
