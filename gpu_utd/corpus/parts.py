"""Turn a Source into the paths of its parts."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from gpu_utd.corpus.layouts import FOLDER, LAYOUTS, TDE, Layout
from gpu_utd.corpus.recordings import find_recordings
from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.errors import InputError, SettingError, listed
from gpu_utd.records import Skipped


def layout_of(source: Source) -> Layout:
    if source.layout not in LAYOUTS:
        raise SettingError(f"corpus.layout is {source.layout}; it must be one of {listed(LAYOUTS)}")
    layout = LAYOUTS[source.layout]
    subsets = ("all", "zerospeech") if layout.subset else ("all",)
    if source.subset not in subsets:
        raise SettingError(f"corpus.subset is {source.subset}; for this corpus it must be {' or '.join(subsets)}")
    return layout


def _not_there(source: Source, folder: Path) -> InputError:
    layout = layout_of(source)
    return InputError(f"{layout.title} is not in {folder}: {layout.how_to_get} there, or set corpus.root")


def first_existing(source: Source, places: Iterable[str]) -> Path | None:
    """The first of the places that the root, or the zerospeech-tde package, holds."""
    for place in places:
        if place.startswith(TDE):
            package = find_spec("tde")
            path = Path(package.origin).parent / "share" / place[len(TDE) :] if package and package.origin else None
        else:
            path = None if source.root is None else Path(source.root).expanduser() / place
        if path is not None and path.exists():
            return path
    return None


def part(source: Source, name: str) -> Path | None:
    """The path of one part, or None where it is left out or the root has none."""
    layout, value = layout_of(source), getattr(source, name)
    if value is None:
        return None
    if value != AUTO:
        if not str(value) or not (path := Path(value).expanduser()).exists():
            raise InputError(f"corpus.{name} is '{value}', which does not exist")
        return path
    if layout is FOLDER and source.root is not None and not (source.root and first_existing(source, ["."])):
        raise InputError(f"corpus.root is '{source.root}', which does not exist")
    subset = layout.subset.get(name, ()) if source.subset == "zerospeech" else ()
    itself = (".",) if name == "audio" else ()
    return first_existing(source, (*FOLDER.places[name], *subset, *layout.places.get(name, ()), *itself))


def recordings_of(source: Source) -> tuple[Path, dict[str, Path], list[Skipped]]:
    """The audio folder, the paths of its recordings by id, and the files passed over."""
    named = layout_of(source) is not FOLDER
    if (audio := part(source, "audio")) is None:
        if named and source.root is not None and source.audio is not None:
            raise _not_there(source, Path(source.root))
        raise InputError("no recordings were named; set corpus.root or corpus.audio to their folder")
    paths, skipped = find_recordings(audio, flat=named)
    if not paths:
        reasons = "".join(f" ({each.path} is {each.reason})" for each in skipped[:1])
        raise _not_there(source, audio) if named else InputError(f"{audio} holds no audio or video files{reasons}")
    return audio, paths, skipped
