"""From a run folder to its elan/ and praat/."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from os import PathLike
from pathlib import Path

from gpu_utd.errors import InputError, counted, listed
from gpu_utd.output.export.elan import elan_text
from gpu_utd.output.export.layers import annotations_by_recording, in_layers, printable
from gpu_utd.output.export.ledger import Outcome, stays_inside, update_folder
from gpu_utd.output.export.praat import opener_files, textgrid_text
from gpu_utd.output.export.review import Review, find_review, read_review
from gpu_utd.output.folder import MANIFEST
from gpu_utd.output.stored import read_glosses, read_manifest, read_recordings, read_terms
from gpu_utd.runtime.files import held
from gpu_utd.runtime.progress import tracked


@dataclass(frozen=True)
class Exported:
    """What `export` did. The paths are the files that now hold the run's terms."""

    folder: Path
    elan: tuple[Path, ...]
    praat: tuple[Path, ...]
    review: Path | None
    transcribed: int  # terms
    rejected: int  # occurrences
    warnings: tuple[str, ...]

    def summary(self) -> list[str]:
        used = f"{counted(self.transcribed, 'transcription')}, {counted(self.rejected, 'rejected occurrence')}"
        return [
            f"From {self.review}: {used}" if self.review else f"No review in {self.folder}: terms keep their numbers",
            f"{counted(len(self.elan), 'ELAN file')} in {self.folder / 'elan'}, "
            f"{counted(len(self.praat), 'TextGrid')} in {self.folder / 'praat'}",
        ]


def export(run: str | PathLike[str], *, review: str | PathLike[str] | None = None, overwrite: bool = False) -> Exported:
    """Write an ELAN file and a TextGrid for each recording of a finished run, in the run's folder.

    `review` is the table that the report saves; by default, the one in the run folder, if any.
    An exported file that has been edited since is kept, with a warning, unless `overwrite` is set.
    """
    folder = Path(run).expanduser()
    read_manifest(folder)
    with held(folder):
        return _export(folder, Path(review).expanduser() if review else find_review(folder), overwrite)


def _export(folder: Path, table: Path | None, overwrite: bool) -> Exported:
    recordings = read_recordings(folder)
    if outside := [each.id for each in recordings if not stays_inside(f"{each.id}.eaf")]:
        raise InputError(f"{folder / 'recordings.tsv'} has ids that lead out of the folder: {listed(outside)}")
    terms = read_terms(folder, recordings)
    review = read_review(table, terms) if table else Review()
    layers = [in_layers(each) for each in annotations_by_recording(terms, read_glosses(folder), review)]
    # A relative link starts from where a folder really is, so its other end must be found in the same way.
    real = {parent: parent.resolve() for parent in {each.path.parent for each in recordings}}
    recordings = tuple(replace(each, path=real[each.path.parent] / each.path.name) for each in recordings)
    elan, praat = (folder / "elan").resolve(), (folder / "praat").resolve()
    # The run's date and not today's, so that exporting again changes only the files whose terms have changed.
    date = datetime.fromtimestamp((folder / MANIFEST).stat().st_mtime, UTC).isoformat(timespec="seconds")
    pairs = list(zip(recordings, layers, strict=True))
    eafs = (
        (f"{each.id}.eaf", elan_text(each, tiers, (elan / f"{each.id}.eaf").parent, date))
        for each, tiers in tracked(pairs, len(pairs))
    )
    grids = ((f"{each.id}.TextGrid", textgrid_text(each, tiers)) for each, tiers in pairs)
    outcome = Outcome()
    update_folder(folder / "elan", eafs, overwrite, outcome)
    update_folder(folder / "praat", chain(grids, opener_files(recordings, praat)), overwrite, outcome)
    lost = [each.path for each in recordings if not each.path.exists()]
    unlinkable = [repr(str(each.path)) for each in recordings if printable(str(each.path)) != str(each.path)]
    problems: dict[str, Sequence[object]] = {
        "kept {} edited since the last export (overwrite=true discards the edits): {}": outcome.edited,
        "kept {} that export did not write (move them away to export those recordings): {}": outcome.foreign,
        "{} of audio moved since the run, and ELAN will ask where to: {}": lost,
        "ELAN and Praat cannot link to {} of audio with such a name: {}": unlinkable,
    }
    warnings = (text.format(counted(len(paths), "file"), listed(paths)) for text, paths in problems.items() if paths)
    written = [tuple(path for path in outcome.written if path.name.endswith(end)) for end in (".eaf", ".TextGrid")]
    return Exported(
        folder, written[0], written[1], table, len(review.transcriptions), len(review.rejected), (*warnings,)
    )
