"""Speech turns, translations and speakers by recording, from one file or a folder of files."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from gpu_utd.corpus.elan import read_elan
from gpu_utd.corpus.recordings import Names, files_under, nfc, split_suffix
from gpu_utd.corpus.tables import Form, Table, read_table
from gpu_utd.corpus.tiers import Tier, read_textgrid, speech_in, translations_in
from gpu_utd.errors import InputError
from gpu_utd.records import Skipped, Translation, Turn

T = TypeVar("T")
TIERED = (".eaf", ".textgrid")
TABLES = (".txt", ".tsv", ".csv", ".rttm", ".lab", ".vad")
SPEECH = Form(
    ("id onset offset", "- id onset offset"),  # the second is Kaldi's
    required=("onset", "offset"),
    optional=("duration", "speaker"),
)
TRANSLATIONS = Form(("id translation", "id onset offset translation"), ("translation",), optional=("duration",))
SPEAKERS = Form(("id speaker",), required=("id", "speaker"))
NO_SPEAKER = ("", "<NA>")


@dataclass
class Found(Generic[T]):
    by_id: dict[str, list[T]] = field(default_factory=lambda: defaultdict(list))
    strangers: dict[str, None] = field(default_factory=dict)  # names with no recording, in order
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _owner(file: Path, folder: Path, names: Names) -> str:
    """The name of the recording that a file is named after: `north/01.TextGrid`, or `01.wav.txt`."""
    name = split_suffix(file.relative_to(folder).as_posix())[0]
    as_file = f"{name}.wav"  # a file's name may have more folders than the id
    return as_file if not names.candidates(name) and names.candidates(as_file) else name


def _rows(
    file: Path, owner: str, names: Names, form: Form, items: Callable[[Table], Iterable[T]], column: str | None
) -> Iterator[tuple[str, T]]:
    """Rows with their recordings. A table named after a recording, as Audacity's labels are, needs no id column."""
    if names.candidates(owner):
        unnamed = tuple(order.removeprefix("id ") for order in form.orders if order.startswith("id onset"))
        form = replace(form, orders=unnamed + form.orders)
    else:
        form = replace(form, required=("id", *form.required))
    table = read_table(file, form, names.candidates, column)
    return zip(table.columns.get("id", [owner] * len(table.lines)), items(table), strict=True)


def _gather(
    path: Path,
    names: Names,
    from_tiers: Callable[[Sequence[Tier], Path], list[T]],
    from_table: Callable[[Path, str], Iterable[tuple[str, T]]],
) -> Found[T]:
    found: Found[T] = Found()
    folder, files = path.parent, [path]
    if path.is_dir():
        listing, found.skipped = files_under(path, TIERED + TABLES)
        tiered = [name for name in listing if split_suffix(name)[1] in TIERED]  # text beside these is notes
        folder, files = path, [path / name for name in tiered or listing]
        if not files:
            raise InputError(f"{path} holds no ELAN, TextGrid, RTTM, label or table files")
    errors: dict[Path, InputError] = {}
    read = []
    for file in files:
        owner, suffix, link = _owner(file, folder, names), file.suffix.lower(), None
        try:
            if suffix in TIERED:
                link, tiers = read_elan(file, names) if suffix == ".eaf" else (None, read_textgrid(file))
                rows = [(link.id if link else owner, item) for item in from_tiers(tiers, file)]
            else:
                rows = list(from_table(file, owner))
            read.append((file, link, rows, {name: names.find(name, file) for name in dict(rows)}))
        except InputError as error:  # one bad file among many costs only its own recording
            errors[file] = error
    taken = {link.id for _, link, *_ in read if link and link.sure}
    for file, link, rows, ids in read:
        if link and not link.sure:
            if link.id in taken:
                errors[file] = link.refusal(file)
                continue
            if "/" in link.id:
                found.warnings.append(f"{file} links to {link.target}, which was taken to be {link.id}")
        for name, item in rows:
            if (id_ := ids[name]) is None:
                found.strangers[name] = None
            else:
                found.by_id[id_].append(item)
    if errors and not found.by_id:
        raise next(iter(errors.values()))
    found.skipped += [Skipped(str(file), str(errors[file]).removeprefix(str(file)).lstrip(",: ")) for file in errors]
    return found


def _turns(table: Table) -> Iterator[Turn]:
    onsets, offsets = table.spans()
    speakers = table.columns.get("speaker", [""] * len(onsets))
    for onset, offset, speaker in zip(onsets.tolist(), offsets.tolist(), speakers, strict=True):
        yield Turn(onset, offset, None if speaker in NO_SPEAKER else nfc(speaker))


def _translations(table: Table) -> Iterator[Translation]:
    texts = table.columns["translation"]
    if "onset" not in table.columns:
        return (Translation(0.0, math.inf, text) for text in texts)
    return map(Translation, *(column.tolist() for column in table.spans()), texts)


def read_speech(path: Path, names: Names, tier: str | None = None) -> Found[Turn]:
    return _gather(
        path,
        names,
        lambda tiers, file: speech_in(tiers, tier, file),
        lambda file, owner: _rows(file, owner, names, SPEECH, _turns, None),
    )


def read_translations(path: Path, names: Names, tier: str | None = None) -> Found[Translation]:
    return _gather(
        path,
        names,
        lambda tiers, file: translations_in(tiers, tier, file),
        lambda file, owner: [
            row for row in _rows(file, owner, names, TRANSLATIONS, _translations, tier) if row[1].text
        ],
    )


def read_speakers(path: Path, names: Names, tier: str | None = None) -> Found[Turn]:
    """Who speaks when. A row without times is a turn as long as its recording."""

    def from_table(file: Path, owner: str) -> Iterable[tuple[str, Turn]]:
        if file.suffix.lower() == ".rttm":
            return _rows(file, owner, names, SPEECH, _turns, None)
        table = read_table(file, replace(SPEAKERS, optional=("onset", "offset", "duration")), names.candidates)
        whole = (Turn(0.0, math.inf, nfc(speaker) or None) for speaker in table.columns["speaker"])
        return zip(table.columns["id"], _turns(table) if "onset" in table.columns else whole, strict=True)

    return _gather(path, names, lambda tiers, file: speech_in(tiers, tier, file), from_table)
