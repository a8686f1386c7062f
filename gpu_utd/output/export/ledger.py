"""Write into a folder where people work too, without losing anything of theirs."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpu_utd.runtime.files import whole_file

LEDGER = ".exported"  # a line for each version of each file that export has written: its name and its digest


@dataclass
class Outcome:
    written: list[Path] = field(default_factory=list)  # or found up to date
    edited: list[Path] = field(default_factory=list)  # ours, changed by a person, and kept
    foreign: list[Path] = field(default_factory=list)  # never ours, and kept


def update_folder(folder: Path, files: Iterable[tuple[str, str]], overwrite: bool, outcome: Outcome) -> None:
    """Write these names and texts, and remove what an earlier export wrote besides and nobody has touched.

    `overwrite` replaces a file of ours that has been edited. A file that we never wrote is never replaced.
    """
    folder.mkdir(exist_ok=True)
    versions, names = _versions(folder / LEDGER), set()
    with (folder / LEDGER).open("a", encoding="ascii") as ledger:
        for name, text in files:
            names.add(name)
            path, content = folder / name, text.encode()
            new, old = _digest(content), _digest_of(path)
            if old not in (None, new) and name not in versions:
                outcome.foreign.append(path)
            elif old not in (None, new, *versions.get(name, ())) and not overwrite:
                outcome.edited.append(path)
            else:
                if new not in versions.get(name, ()):  # first, so that an interrupted export still knows its files
                    ledger.write("\n" + json.dumps([name, new]))
                    ledger.flush()
                if old != new:
                    with whole_file(path) as partial:
                        partial.write_bytes(content)
                outcome.written.append(path)
    for name in versions.keys() - names:
        if stays_inside(name) and _digest_of(folder / name) in versions[name]:
            (folder / name).unlink()


def stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _versions(ledger: Path) -> dict[str, set[str]]:
    versions = defaultdict(set)
    for line in ledger.read_bytes().split(b"\n") if ledger.exists() else ():
        with suppress(ValueError):  # a line that a full disk cut short
            name, digest = json.loads(line)
            versions[name].add(digest)
    return dict(versions)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digest_of(path: Path) -> str | None:
    try:
        return _digest(path.read_bytes())
    except FileNotFoundError:
        return None
