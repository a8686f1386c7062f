"""Find the recordings in a folder, and tell which of them a table or annotation means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from gpu_utd.errors import InputError, listed
from gpu_utd.records import Skipped

# Of several files with one id, the one whose suffix comes first is read.
_LOSSLESS = ".wav .wave .bwf .rf64 .w64 .flac .aif .aiff .aifc .caf .au .sph .nist .wv .ape"
_LOSSY = ".opus .ogg .oga .m4a .m4b .aac .mp3 .mp2 .wma .amr .spx .ac3 .mka .3ga .dss"
_VIDEO = ".mp4 .m4v .mov .mkv .webm .avi .mts .m2ts .mpg .mpeg .vob .wmv .3gp .ogv .flv .mxf .dv"
MEDIA = {suffix: rank for rank, suffix in enumerate(f"{_LOSSLESS} {_LOSSY} {_VIDEO}".split())}
_LITTER = (".", "__MACOSX", "~$", "$RECYCLE.BIN", "System Volume Information")
_MADE_BY_A_RUN = ("cache", "clips", "elan", "examples", "praat", "queries")


def nfc(text: str) -> str:
    """One spelling for accents, which macOS decomposes in file names."""
    return unicodedata.normalize("NFC", text)


def split_suffix(name: str) -> tuple[str, str]:
    """`a/b.c.WAV` as `a/b.c` and `.wav`."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix.lower()) if dot else (name, "")


def files_under(
    folder: Path, suffixes: Collection[str], without: Path | None = None
) -> tuple[list[str], list[Skipped]]:
    """Sorted relative paths of the files with these suffixes, and the folders that could not be listed."""
    names: list[str] = []
    errors: list[OSError] = []
    seen = {folder.resolve(), (without or folder).resolve()}
    for parent, folders, files in os.walk(folder, onerror=errors.append, followlinks=True):
        here = Path(parent)
        is_run = "pairs.tsv" in files and ("run.json" in files or ".unfinished" in files)
        for name in sorted(folders, key=lambda name: ((here / name).is_symlink(), name)):
            target = (here / name).resolve()  # a link may lead back to a folder already listed
            if name.startswith(_LITTER) or target in seen or (is_run and name in _MADE_BY_A_RUN):
                folders.remove(name)
            seen.add(target)
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        names += [prefix + name for name in files if split_suffix(name)[1] in suffixes and not name.startswith(_LITTER)]
    return sorted(names), [Skipped(error.filename, f"unreadable: {error.strerror}") for error in errors]


def _fault(path: Path) -> str | None:
    """Why a file's first samples cannot be read, if they cannot."""
    from gpu_utd.corpus.audio import read_span

    try:
        return None if len(read_span(path, 0.0, 0.1)) else "empty"
    except InputError as error:
        return str(error).removeprefix(f"{path} is ")


def find_recordings(audio: Path, flat: bool = False) -> tuple[dict[str, Path], list[Skipped]]:
    """Paths by id, in the order of the ids, and the files passed over. `flat` leaves folders out of the ids."""
    names, skipped = files_under(audio, MEDIA) if audio.is_dir() else ([audio.name], [])
    folder = audio if audio.is_dir() else audio.parent
    paths: dict[str, Path] = {}
    for name in sorted(names, key=lambda name: MEDIA.get(split_suffix(name)[1], 0)):
        stem = split_suffix(name.rpartition("/")[2] if flat else name)[0]
        id_, path = nfc(os.fsencode(stem).decode(errors="backslashreplace")), folder / name
        if id_ in paths:
            if (fault := _fault(paths[id_])) is None or _fault(path):
                skipped.append(Skipped(str(path), f"has the same id as {paths[id_]}, which is read instead"))
                continue
            skipped.append(Skipped(str(paths[id_]), fault))
        paths[id_] = path
    return dict(sorted(paths.items())), skipped


def loose_parts(name: str) -> list[str]:
    """The parts of a path, less what people and spreadsheets change: letter case and the zeros before a number."""
    parts = nfc(name).casefold().replace("\\", "/").split("/")
    return [part.lstrip("0") or "0" if part.isdigit() else part for part in parts if part not in ("", ".", "..")]


class Names:
    """Matches what people write (`north/01`, `01.WAV`, `D:\\card\\north\\01.wav`) to the ids of the recordings."""

    def __init__(self, paths: Mapping[str, Path], keys: Mapping[str, str] | None = None) -> None:
        self.paths = paths
        self._keys = keys or {}  # ids by the other names that a table gives them

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[str]]:
        endings = defaultdict(list)
        for id_, path in self.paths.items():
            parts = loose_parts(split_suffix(str(path.absolute()))[0])
            for start in range(len(parts)):
                endings[tuple(parts[start:])].append(id_)
        return dict(endings)

    @cached_property
    def _last_parts(self) -> set[str]:
        return {part for path in self.paths.values() for part in loose_parts(split_suffix(path.name)[0])[-1:]}

    def _ending_in(self, parts: list[str]) -> list[str]:
        """Most names that are no id are a table's titles, and need not wait for the index."""
        return self._by_ending.get(tuple(parts), []) if self._last_parts.intersection(parts[-1:]) else []

    @cached_property
    def folders(self) -> set[tuple[str, ...]]:
        """The names of the folders within the audio folder that hold recordings."""
        return {tuple(loose_parts(id_)[-2:-1]) for id_ in self.paths if "/" in id_}

    def candidates(self, name: str) -> list[str]:
        """The ids that a name may mean."""
        if (name := nfc(name)) in self._keys or name in self.paths:
            return [self._keys.get(name, name)]
        if not self.paths:
            return []
        stem, suffix = split_suffix(name)
        if suffix not in MEDIA:
            return self._ending_in(loose_parts(name))
        if stem in self.paths:
            return [stem]
        parts = loose_parts(stem)  # a file's path may be from another machine, so its first folders need not agree
        ids: list[str] = next(filter(None, (self._ending_in(parts[start:]) for start in range(len(parts)))), [])
        if re.match(r"[/\\]|\w+:", name):
            return ids
        # A relative path may say less or more than an id, but south/01.wav is never north/01.
        return [id_ for id_ in ids if all(a == b for a, b in zip(loose_parts(id_)[::-1], parts[::-1], strict=False))]

    def find(self, name: str, where: Path) -> str | None:
        """The id that a name in the file `where` means, if any."""
        ids = self.candidates(name)
        if len(ids) > 1:
            raise InputError(f"{where}: '{name}' could be any of {listed(ids)}; give the recording's whole id")
        return ids[0] if ids else None
