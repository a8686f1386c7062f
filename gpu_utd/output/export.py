"""From a run folder and its review to ELAN and Praat files and a dictionary, losing nothing that people made."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import repeat
from os import PathLike
from pathlib import Path
from xml.etree import ElementTree

from gpu_utd.errors import InputError, counted, listed, require
from gpu_utd.output.dictionary import EXAMPLES, Entry, dictionary_text, entries_of, example_sound, lift_text
from gpu_utd.output.folder import MANIFEST, read_manifest
from gpu_utd.output.known import Given, gather
from gpu_utd.output.naming import Naming, Occurrence, by_recording, likeliest, name_terms, occurrences_of
from gpu_utd.output.originals import has_changed, located
from gpu_utd.output.tables import LEXICON, read_glosses, read_recordings, read_terms, read_words
from gpu_utd.output.transcripts import TERMS, Layer, elan_text, layers_of, opener_files, printable, textgrid_text
from gpu_utd.records import Gloss, Recording, Terms
from gpu_utd.runtime.files import file_name, held, write_bytes
from gpu_utd.runtime.progress import tracked

LEDGER = ".exported"  # a line for each version of each file that export has written: its name and its digest
DICTIONARY, LIFT = "dictionary.tsv", "dictionary.lift"
LANGUAGE = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*")

File = tuple[str, str | bytes | None]  # a name and its content, or None to leave the file as it is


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
    words: int = 0  # in the dictionary

    def summary(self) -> list[str]:
        used = f"{counted(self.transcribed, 'named term')}, {counted(self.rejected, 'rejected occurrence')}"
        return [
            f"From {self.review}: {used}" if self.review else f"No review in {self.folder}: terms keep their numbers",
            f"{counted(len(self.elan), 'ELAN file')} in {self.folder / 'elan'}, "
            f"{counted(len(self.praat), 'TextGrid')} in {self.folder / 'praat'}",
            f"{counted(self.words, 'word')} in {self.folder / DICTIONARY} and {LIFT}, with their sound in {EXAMPLES}/",
        ]


def export(
    run: str | PathLike[str],
    *,
    review: Given = None,
    overwrite: bool = False,
    named: bool = False,
    language: str = "qaa",
    gloss_language: str = "und",
    review_tier: str | None = None,
) -> Exported:
    """Write an ELAN file and a TextGrid for each recording of a finished run, and a dictionary, in the run's folder.

    `review` is by default the one in the run folder, if any. `named` leaves out the terms that have no name. An
    exported file that has been edited since is kept, with a warning, unless `overwrite` is set.
    """
    for key, code in (("language", language), ("gloss_language", gloss_language)):
        require(LANGUAGE.fullmatch(code), key, code, "a language's code, such as fr or mdw")
    read_manifest(folder := Path(run).expanduser())
    with held(folder):
        recordings = located(read_recordings(folder), folder)
        if outside := [each.id for each in recordings if not _stays_inside(file_name(f"{each.id}.eaf"))]:
            raise InputError(f"{folder / 'recordings.tsv'} has ids that lead out of the folder: {listed(outside)}")
        terms, glosses = read_terms(folder, recordings), read_glosses(folder)
        known = gather(review, recordings, [folder], review_tier)
        if not (known.sources or review) and (path := _transcribed(folder)):
            raise InputError(
                f"{folder} holds no review, and exporting would erase the words in {path}; "
                "put review.tsv back or set review=FILE, or else move the earlier exports away"
            )
        ids = {each.id for each in recordings}
        naming = name_terms(terms, [fact for fact in known.review.facts if fact.file in ids])
        changed = [each.id for each in recordings if has_changed(each)]
        unchanged = {number: each for number, each in enumerate(recordings) if each.id not in changed}
        occurrences = [each for each in _glossed(naming, glosses) if each.recording in unchanged]
        entries, outcome = entries_of(occurrences, naming.glosses, glosses, recordings), Outcome(overwrite)

        shown = by_recording(each for each in occurrences if each.name or not named)
        words = by_recording(() if named else _words(folder, recordings, terms, naming))
        layers = {each.id: layers_of(each, shown[number], words[number]) for number, each in unchanged.items()}
        outcome.update(folder / "elan", _elan_files(folder, recordings, layers))
        outcome.update(folder / "praat", _praat_files(folder, recordings, layers))
        # What has gone goes first, since on Windows and macOS a new `ma_1.wav` is the old `Ma_1.wav`.
        outcome.update(folder / EXAMPLES, ((name, None) for entry in entries for name in entry.examples))
        outcome.update(folder / EXAMPLES, _examples(entries, recordings))
        texts = dictionary_text(entries, recordings), lift_text(entries, language, gloss_language)
        outcome.update(folder, zip((DICTIONARY, LIFT), texts, strict=True))
    elan, praat = (tuple(path for path in outcome.written if path.suffix == end) for end in (".eaf", ".TextGrid"))
    warnings = (*known.warnings, *_warnings(outcome, recordings, changed))
    source, rejected = next(iter(known.sources), None), sum(each is None for each in naming.occurrences)
    return Exported(folder, elan, praat, source, len(naming.names), rejected, warnings, len(entries))


def _glossed(naming: Naming, glosses: Sequence[Gloss]) -> Iterator[Occurrence]:
    """The occurrences that are not rejected, each with its word's gloss, or else its term's likeliest."""
    guesses = likeliest(glosses)
    for each in filter(None, naming.occurrences):
        gloss = naming.glosses.get(each.name) or guesses.get(each.term)
        yield replace(each, gloss=gloss) if gloss else each


def _words(folder: Path, recordings: Sequence[Recording], terms: Terms, naming: Naming) -> list[Occurrence]:
    """words.tsv, if any, with the names of its terms. In format 1 they were numbered apart from those of terms.tsv."""
    if (classes := read_words(folder, recordings)) is None:
        return []
    words = occurrences_of(classes, repeat(None, len(classes.label)))
    if not (folder / LEXICON).exists():
        return words
    rows = zip(occurrences_of(terms, repeat(None, len(terms.label))), naming.occurrences, strict=False)
    own = {before: after.name if after else "" for before, after in rows}
    return [replace(each, name=own.get(each, naming.names.get(each.term, ""))) for each in words]


def _elan_files(folder: Path, recordings: Sequence[Recording], layers: Mapping[str, list[Layer]]) -> Iterator[File]:
    # The run's date and not today's, so that exporting again changes only the files whose terms have changed.
    date = datetime.fromtimestamp((folder / MANIFEST).stat().st_mtime, UTC).isoformat(timespec="seconds")
    elan = (folder / "elan").resolve()
    for each in tracked(recordings, len(recordings)):
        name = file_name(f"{each.id}.eaf")
        yield name, elan_text(each, layers[each.id], (elan / name).parent, date) if each.id in layers else None


def _praat_files(folder: Path, recordings: Sequence[Recording], layers: Mapping[str, list[Layer]]) -> Iterator[File]:
    for each in recordings:
        yield file_name(f"{each.id}.TextGrid"), textgrid_text(each, layers[each.id]) if each.id in layers else None
    yield from opener_files(recordings, (folder / "praat").resolve())


def _examples(entries: Iterable[Entry], recordings: Sequence[Recording]) -> Iterator[File]:
    for name, example in (item for entry in entries for item in entry.examples.items()):
        try:
            yield name, example_sound(recordings[example.recording].path, example)
        except (InputError, OSError):  # a warning names the recordings that have gone
            yield name, None


def _transcribed(folder: Path) -> Path | None:
    """A file that an earlier export wrote with words in it, and that nobody has edited."""
    if (path := folder / DICTIONARY) in _untouched(folder) and path.read_bytes().count(b"\n") > 1:
        return path
    for path in _untouched(folder / "elan"):
        labels = ElementTree.parse(path).iterfind(f"TIER[@LINGUISTIC_TYPE_REF='{TERMS}']//ANNOTATION_VALUE")
        if not all((label.text or "").isdigit() for label in labels):
            return path
    return None


def _warnings(outcome: "Outcome", recordings: Sequence[Recording], changed: Sequence[str]) -> Iterator[str]:
    lost = [each.path for each in recordings if not each.path.exists()]
    unlinkable = [repr(str(each.path)) for each in recordings if printable(str(each.path)) != str(each.path)]
    problems: dict[str, Sequence[object]] = {
        "kept {} edited since the last export (overwrite=true discards the edits): {}": outcome.edited,
        "kept {} that export did not write (move them away to export in their place): {}": outcome.foreign,
        "{} of audio moved since the run; ELAN will ask where to, and no examples were cut from: {}": lost,
        "ELAN and Praat cannot link to {} of audio with such a name: {}": unlinkable,
        "left out {} of audio whose length has changed since the run, as its times may have; run again: {}": changed,
    }
    return (text.format(counted(len(paths), "file"), listed(paths)) for text, paths in problems.items() if paths)


@dataclass
class Outcome:
    """Writes into folders where people work too. A ledger in each tells our files from theirs."""

    overwrite: bool  # whether to replace a file of ours that has been edited
    written: list[Path] = field(default_factory=list)  # or found up to date
    edited: list[Path] = field(default_factory=list)  # ours, changed by a person, and kept
    foreign: list[Path] = field(default_factory=list)  # never ours, and so never replaced

    def update(self, folder: Path, files: Iterable[File]) -> None:
        """Write these files, and remove what an earlier export wrote besides and nobody has touched."""
        folder.mkdir(exist_ok=True)
        versions, names = _versions(folder), set()
        with (folder / LEDGER).open("a", encoding="ascii") as ledger:
            for name, given in files:
                names.add(name)
                if given is None:
                    continue
                path, content = folder / name, given.encode(errors="replace") if isinstance(given, str) else given
                new, old = _digest(content), _digest_of(path)
                if old not in (None, new) and name not in versions:
                    self.foreign.append(path)
                elif old not in (None, new, *versions.get(name, ())) and not self.overwrite:
                    self.edited.append(path)
                else:
                    if new not in versions.get(name, ()):  # first, so that an interrupted export knows its files
                        ledger.write("\n" + json.dumps([name, new]))
                        ledger.flush()
                    if old != new:
                        write_bytes(path, content)
                    self.written.append(path)
        for path in _untouched(folder, versions.keys() - names):
            path.unlink()
        if gone := {name for name in versions.keys() - names if not (folder / name).exists()}:
            # Or the ledger would name a recording that has been withdrawn.
            rows = [[name, each] for name, own in _versions(folder).items() if name not in gone for each in own]
            write_bytes(folder / LEDGER, "\n".join(map(json.dumps, sorted(rows))).encode())


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _versions(folder: Path) -> dict[str, set[str]]:
    versions = defaultdict(set)
    for line in (folder / LEDGER).read_bytes().split(b"\n") if (folder / LEDGER).exists() else ():
        with suppress(ValueError):  # a line that a full disk cut short
            name, digest = json.loads(line)
            versions[name].add(digest)
    return dict(versions)


def _untouched(folder: Path, among: Iterable[str] | None = None) -> Iterator[Path]:
    """The files that are as an export wrote them."""
    versions = _versions(folder)
    names = filter(_stays_inside, versions if among is None else among)
    return (folder / name for name in names if _digest_of(folder / name) in versions[name])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digest_of(path: Path) -> str | None:
    try:
        return _digest(path.read_bytes())
    except FileNotFoundError:
        return None
