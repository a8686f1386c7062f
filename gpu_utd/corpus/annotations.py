"""Speech turns, translations, speakers and words by recording, from one annotation file or a folder of them."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from gpu_utd.corpus import kaldi
from gpu_utd.corpus.elan import Link, read_elan, read_export
from gpu_utd.corpus.recordings import Names, files_under, nfc, split_suffix
from gpu_utd.corpus.subtitles import read_subtitles
from gpu_utd.corpus.tables import Form, Table, read_table, read_text
from gpu_utd.corpus.textgrid import read_textgrid
from gpu_utd.corpus.tiers import (
    Tier,
    UnclearTiersError,
    is_pause,
    named_tiers,
    speaker_of,
    speech_tiers,
    translation_tiers,
    word_tiers,
)
from gpu_utd.errors import InputError
from gpu_utd.records import Skipped, Translation, Turn

T = TypeVar("T")
TIERED = (".eaf", ".textgrid")
SUBTITLES = (".srt", ".vtt")
# Of several files for one recording, as Whisper writes them, those of the first of these kinds are read.
KINDS = (TIERED, (".rttm",), (".tsv", ".csv", ".lab", ".vad"), (".srt",), (".vtt",), (".txt",))

SPEECH = Form(
    ("id onset offset", "key id onset offset", "id onset offset label"),  # the second is Kaldi's
    required=("onset", "offset"),
    optional=("duration", "speaker"),
)
TRANSLATIONS = Form(("id translation", "id onset offset translation"), ("translation",), optional=("duration",))
SPEAKERS = Form(("id speaker",), required=("id", "speaker"), optional=("onset", "offset", "duration"))
NO_SPEAKER = ("", "<NA>", "SPEECH")  # a voice type classifier marks all speech so, and then each voice


@dataclass
class Found(Generic[T]):
    by_id: dict[str, list[T]] = field(default_factory=lambda: defaultdict(list))
    annotated: set[str] = field(default_factory=set)  # ids that have filled tiers, chosen or not
    tiers: dict[str, None] = field(default_factory=dict)  # the names of those that were read, in order
    strangers: dict[str, None] = field(default_factory=dict)  # names with no recording, in order
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reader(Generic[T]):
    """How one part of a corpus is taken from tiers, and from tables."""

    choose: Callable[[Sequence[Tier], Path], list[Tier]]  # where the user names no tier
    from_tier: Callable[[Tier, Sequence[Tier]], Iterable[T]]
    form: Form | None = None  # None where only ELAN files and TextGrids hold it
    from_table: Callable[[Table], Iterable[T | None]] = lambda table: ()
    kaldi_file: str = ""


def read_speech(path: Path, names: Names, tier: str | None = None) -> Found[Turn]:
    return gather(path, names, tier, Reader(speech_tiers, _tier_turns, SPEECH, _table_turns, kaldi.SEGMENTS))


def read_speakers(path: Path, names: Names, tier: str | None = None) -> Found[Turn]:
    """Who speaks when. A row without times is a turn as long as its recording."""
    return gather(path, names, tier, Reader(speech_tiers, _tier_turns, SPEAKERS, _table_turns, kaldi.UTT2SPK))


def read_translations(
    path: Path, names: Names, tier: str | None = None, also_speech: bool = False
) -> Found[Translation]:
    """`tier` may be the title of a table's column too."""

    def choose(tiers: Sequence[Tier], file: Path) -> list[Tier]:
        return translation_tiers(tiers, file, also_speech)

    return gather(path, names, tier, Reader(choose, _tier_texts, TRANSLATIONS, _table_translations, kaldi.TEXT))


def read_words(path: Path, names: Names, tier: str | None = None) -> Found[Translation]:
    """Known words with their times, from ELAN files or TextGrids. A term that was exported by its number is none."""

    def words(tier: Tier, tiers: Sequence[Tier]) -> Iterator[Translation]:
        return (each for each in _tier_texts(tier, tiers) if not (each.text.isdigit() or each.text.lower() == "spn"))

    return gather(path, names, tier, Reader(word_tiers, words))


def _tier_turns(tier: Tier, tiers: Sequence[Tier]) -> Iterator[Turn]:
    speaker = speaker_of(tier, tiers)
    return (Turn(onset, offset, speaker) for onset, offset, _ in tier.spoken if offset > onset)


def _tier_texts(tier: Tier, tiers: Sequence[Tier]) -> Iterator[Translation]:
    return (Translation(*interval) for interval in tier.intervals if not is_pause(interval[2], "words"))


def _spans(table: Table) -> Iterable[tuple[float, float]]:
    if "onset" not in table.columns:
        return [(0.0, math.inf)] * len(table.lines)
    is_whispers = {"start", "end", "text"} == {title.lower() for title in table.titles.values()}
    return zip(*(times.tolist() for times in table.spans(maybe_milliseconds=is_whispers)), strict=True)


def _table_turns(table: Table) -> Iterator[Turn | None]:
    speakers, labels = (table.columns.get(role, [""] * len(table.lines)) for role in ("speaker", "label"))
    for (onset, offset), speaker, label in zip(_spans(table), speakers, labels, strict=True):
        turn = Turn(onset, offset, None if speaker in NO_SPEAKER else nfc(speaker))
        yield turn if offset > onset and not is_pause(label) else None


def _table_translations(table: Table) -> Iterator[Translation | None]:
    for span, text in zip(_spans(table), table.columns["translation"], strict=True):
        yield Translation(*span, text) if text else None


def _read_text_file(
    file: Path, owner: str, names: Names, form: Form, column: str | None
) -> Table | dict[str, list[Tier]]:
    """A table, or the tiers of each recording where it is a table of tiers."""
    text = read_text(file)
    if file.suffix.lower() in SUBTITLES:
        return read_subtitles(file, text)
    if form is not TRANSLATIONS and (table := kaldi.read_rttm(file, text)):
        ids = set(table.columns["id"])  # a diarizer that is handed samples knows no name for them
        if names.candidates(owner) and len(ids) == 1 and not names.candidates(*ids):
            del table.columns["id"]
        return table
    return (
        (kaldi.by_utterance(file, text, form.required[-1], names) if form is not SPEECH else None)
        or read_export(file, text, owner, names)
        or _plain_table(file, text, owner, names, form, column if form is TRANSLATIONS else None)
    )


def _plain_table(file: Path, text: str, owner: str, names: Names, form: Form, column: str | None) -> Table:
    """One that is named after its recording, as Audacity's labels are, needs no column of ids."""
    unnamed = tuple(order.removeprefix("id ") for order in form.orders if order.startswith("id onset"))
    table = read_table(file, text, replace(form, orders=form.orders + unnamed), names.candidates, column)
    # With no recording in its name or its rows, whole numbers in the first column are ids sooner than times.
    timed = "onset" in table.columns and (table.titles or not "".join(table.columns["onset"]).isdigit())
    if "id" in table.columns or timed or names.candidates(owner):
        return table
    return read_table(file, text, replace(form, required=("id", *form.required)), names.candidates, column)


def owner_of(name: str, names: Names) -> str:
    """The recording that a file is named after: `north/01.TextGrid`, `01.wav.txt` or `01.en.srt`."""
    own = name = split_suffix(name)[0]
    while True:
        for guess in (name, f"{name}.wav"):  # a file's name may have more folders than the id
            if names.candidates(guess):
                return guess
        name, suffix = split_suffix(name)
        if not re.fullmatch(r"\.[a-z_-]+", suffix):  # `take.2` is not `take`
            return own


def _files(path: Path, names: Names, reader: Reader) -> tuple[dict[Path, str], list[Skipped]]:
    """The files to read, each with the recording that it is named after, and the folders that cannot be listed."""
    if reader.kaldi_file and (path / reader.kaldi_file).is_file():
        path = path / reader.kaldi_file
    if not path.is_dir():
        return {path: owner_of(path.name, names)}, []
    rank = {suffix: rank for rank, kind in enumerate(KINDS if reader.form else KINDS[:1]) for suffix in kind}
    if reader.form is TRANSLATIONS:
        del rank[".rttm"]
    listing, skipped = files_under(path, rank)
    if not listing:
        kinds = "ELAN, TextGrid, RTTM, subtitle, label or table" if reader.form else "ELAN or TextGrid"
        raise InputError(f"{path} holds no {kinds} files")
    ranks = {name: rank[split_suffix(name)[1]] for name in listing}
    owners = {name: owner_of(name, names) for name in listing}
    best = {owners[name]: ranks[name] for name in sorted(listing, key=ranks.__getitem__, reverse=True)}
    has_notes = 0 in best.values()  # beside files with tiers, text that is named after no recording
    return {
        path / name: owner
        for name, owner in owners.items()
        if ranks[name] == best[owner] and not (has_notes and ranks[name] and not names.candidates(owner))
    }, skipped


def _read_file(
    file: Path, owner: str, names: Names, choice: str | None, reader: Reader[T], found: Found[T]
) -> tuple[Link | None, list[tuple[str, T]]]:
    """An ELAN file's link, and the file's items, each with the name of its recording."""
    link, suffix = None, file.suffix.lower()
    if suffix == ".eaf":
        link, tiers = read_elan(file, names)
        tiers_of = {link.id if link else owner: tiers}
    elif suffix == ".textgrid" or reader.form is None:
        tiers_of = {owner: read_textgrid(file)}
    elif isinstance(content := _read_text_file(file, owner, names, reader.form, choice), Table):
        rows = zip(content.columns.get("id", [owner] * len(content.lines)), reader.from_table(content), strict=True)
        return None, [(name, item) for name, item in rows if item is not None]
    else:
        tiers_of = content
    items = []
    for name, tiers in tiers_of.items():
        if not (ids := names.candidates(name)):
            found.strangers[name] = None
            continue
        if any(tier.spoken for tier in tiers):
            found.annotated.update(ids)
        for tier in reader.choose(tiers, file) if choice is None else named_tiers(tiers, choice, file):
            found.tiers[tier.name] = None
            items += [(name, item) for item in reader.from_tier(tier, tiers)]
    return link, items


def gather(path: Path, names: Names, choice: str | None, reader: Reader[T]) -> Found[T]:
    """One part of a corpus, from a file or a folder. `choice` names its tiers."""
    found: Found[T] = Found()
    files, found.skipped = _files(path, names, reader)
    if len(files) == 1:
        names = kaldi.with_keys(names, *files)
    errors: dict[Path, InputError] = {}
    read = []
    for file, owner in files.items():
        try:
            link, items = _read_file(file, owner, names, choice, reader, found)
            read.append((file, link, items, {name: names.find(name, file) for name in dict(items)}))
        except UnclearTiersError:
            raise
        except InputError as error:  # one bad file among many costs only its own annotations
            errors[file] = error
    taken = {link.id for _, link, *_ in read if link and link.sure}
    for file, link, items, ids in read:
        if link and not link.sure:
            if link.id in taken:
                errors[file] = link.refusal(file)
                continue
            if "/" in link.id:
                found.warnings.append(f"{file} links to {link.target}, which was taken to be {link.id}")
        for name, item in items:
            if (id_ := ids[name]) is None:
                found.strangers[name] = None
            else:
                found.by_id[id_].append(item)
    if errors and not found.by_id:
        raise next(iter(errors.values()))
    found.skipped += [Skipped(str(file), str(errors[file]).removeprefix(str(file)).lstrip(",: ")) for file in errors]
    return found
