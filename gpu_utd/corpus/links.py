"""Which recording an ELAN file's media link means, now that files may have moved or gone."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from gpu_utd.corpus.recordings import Names, loose_parts
from gpu_utd.errors import InputError


@dataclass(frozen=True)
class Link:
    id: str
    target: str  # as the ELAN file gives it
    sure: bool  # whether the folder agrees too, and not only the file's name

    def refusal(self, file: Path) -> InputError:
        return InputError(
            f"{file} links to {self.target}, which is not among the recordings; "
            f"if {self.id} is that recording, link it in ELAN"
        )


def _folders(name: str | Path, depth: int = 1) -> tuple[str, ...]:
    """The last few folders of a file's path."""
    return tuple(loose_parts(str(name))[-depth - 1 : -1])


def find_link(relative: str, absolute: str, file: Path, names: Names) -> Link | None:
    """None if no one recording has the linked name. An InputError if that one is evidently another recording."""
    beside = (file.parent / unquote(relative).removeprefix("file:/")).resolve() if relative else Path()
    targets = beside.as_posix(), unquote(absolute), absolute
    if not (found := [(ids[0], target) for target in targets if len(ids := names.candidates(target)) == 1]):
        return None
    for id_, target in found:
        path, depth = names.paths[id_], max(id_.count("/"), 1)
        if _folders(target, depth) in (_folders(path.absolute(), depth), _folders(path.resolve(), depth)):
            return Link(id_, target, True)
    id_ = found[0][0]
    path, depth = names.paths[id_].absolute(), id_.count("/")
    link = Link(id_, unquote(relative or absolute), depth > 0 and _folders(id_, depth) == _folders(file, depth))
    # Recorders use the same names on every card, so a file that is missing from one folder has not moved to another.
    within = depth and beside.parent != file.parent.resolve() and path.parents[depth].resolve() in beside.parents[1:]
    if within or ({_folders(target) for _, target in found} - {_folders(id_)}) & names.folders:
        raise link.refusal(file)
    return link
