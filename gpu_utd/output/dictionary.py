"""The named words as a dictionary: a table, the same in LIFT for FLEx, and their best examples as sound."""

import csv
import hashlib
import io
import re
import unicodedata
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import soundfile

from gpu_utd.corpus.audio import LEFT_TO_PYAV, open_sound, read_span
from gpu_utd.output.naming import Occurrence, by_recording
from gpu_utd.output.tables import as_text
from gpu_utd.output.transcripts import printable, without_overlap
from gpu_utd.records import SAMPLE_RATE, Gloss, Recording
from gpu_utd.runtime.files import file_name

EXAMPLES = "examples"
MOST_EXAMPLES = 3
MOST_GUESSES = 3
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%#\[\]]|^[.~]')  # in a file's name on some system, or in a link
_ENTRIES = uuid.UUID("6f1c7a52-3b0e-4d59-9a47-1d2f8c5e7b30")  # FLEx updates the entries whose ids it has seen


@dataclass(frozen=True)
class Entry:
    word: str
    gloss: str  # the person's
    guesses: list[str]  # from the translations, likeliest first
    occurrences: int
    speakers: list[str]
    examples: dict[str, Occurrence]  # by the name of the file, best first


def entries_of(
    found: Iterable[Occurrence], given: Mapping[str, str], glosses: Sequence[Gloss], recordings: Sequence[Recording]
) -> list[Entry]:
    """One for each name, in alphabetical order. `given` has the person's glosses."""
    by_word, by_term = defaultdict(list), defaultdict(list)
    for occurrence in (each for each in found if each.name):
        by_word[occurrence.name].append(occurrence)
    for gloss in glosses:
        by_term[gloss.term].append(gloss)
    entries, stems = [], Counter(_stem(word).casefold() for word in by_word)
    for word in sorted(by_word, key=lambda word: (unicodedata.normalize("NFKD", word).casefold(), word)):
        occurrences, guesses = by_word[word], defaultdict[str, float](float)
        for gloss in (gloss for each in occurrences if each.term is not None for gloss in by_term[each.term]):
            guesses[gloss.gloss] -= gloss.probability
        speakers = [each.speaker or recordings[each.recording].speaker for each in occurrences]
        stem = _stem(word)
        if stem != word or stems[stem.casefold()] > 1:  # Windows and macOS take `Ma` and `ma` for one name
            stem += "-" + hashlib.sha256(word.encode(errors="replace")).hexdigest()[:6]
        examples = {file_name(f"{stem}_{n}.wav"): each for n, each in enumerate(_best(occurrences, speakers), 1)}
        likeliest = sorted(guesses, key=guesses.__getitem__)[:MOST_GUESSES]
        names = [name for name, _ in Counter(filter(None, speakers)).most_common()]
        count = sum(len(without_overlap(own)) for own in by_recording(occurrences).values())
        entries.append(Entry(word, given.get(word, ""), likeliest, count, names, examples))
    return entries


def _stem(word: str) -> str:
    return _UNSAFE.sub("_", word)[:40]


def _best(occurrences: Sequence[Occurrence], speakers: Sequence[str | None]) -> list[Occurrence]:
    """Those that were heard, then the rest; and of either, each speaker's best before anyone's second."""
    turns, ranks = Counter[tuple](), []
    for each, speaker in zip(occurrences, speakers, strict=True):
        turns[each.heard, speaker] += 1
        ranks.append((not each.heard, turns[each.heard, speaker]))
    return [occurrences[at] for at in sorted(range(len(ranks)), key=ranks.__getitem__)[:MOST_EXAMPLES]]


def example_sound(path: Path, example: Occurrence) -> bytes:
    """A WAV with the original's rate and channels; or mono at 16 kHz, from a video or a format such as MP3."""
    wav = io.BytesIO()
    with suppress(*LEFT_TO_PYAV), open_sound(path) as file:
        if file.subtype != "VORBIS":  # whose seeks can be misplaced
            first, last = (min(time * file.samplerate // 1000, file.frames) for time in (example.start, example.end))
            file.seek(first)
            depth = "PCM_24" if file.subtype in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE") else "PCM_16"
            soundfile.write(wav, file.read(last - first), file.samplerate, depth, format="WAV")
            return wav.getvalue()
    soundfile.write(wav, read_span(path, example.start / 1000, example.end / 1000), SAMPLE_RATE, format="WAV")
    return wav.getvalue()


def dictionary_text(entries: Iterable[Entry], recordings: Sequence[Recording]) -> str:
    writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
    writer.writerow("transcription gloss guesses occurrences speakers file onset offset example".split())  # noqa: SIM905
    for entry in entries:
        name, best = next(iter(entry.examples.items()))
        texts = map(as_text, (entry.word, entry.gloss, "; ".join(entry.guesses)))
        place = as_text(recordings[best.recording].id), f"{best.start / 1000:.3f}", f"{best.end / 1000:.3f}"
        writer.writerow((*texts, entry.occurrences, as_text("|".join(entry.speakers)), *place, f"{EXAMPLES}/{name}"))
    return text.getvalue()


def lift_text(entries: Iterable[Entry], language: str, gloss_language: str) -> str:
    """LIFT 0.13, which is the version that FLEx reads. A gloss that is only a guess has a note to say so."""

    def add_text(parent: Element, tag: str, text: str, lang: str) -> None:
        SubElement(SubElement(parent, tag, lang=lang), "text").text = printable(text)

    lift = Element("lift", version="0.13", producer="gpu_utd")
    for entry in entries:
        guid = str(uuid.uuid5(_ENTRIES, printable(f"{language} {entry.word}")))
        node = SubElement(lift, "entry", id=f"{printable(entry.word)}_{guid}", guid=guid)
        add_text(SubElement(node, "lexical-unit"), "form", entry.word, language)
        pronunciation = SubElement(node, "pronunciation")
        add_text(pronunciation, "form", entry.word, language)
        for name in entry.examples:
            SubElement(pronunciation, "media", href=printable(f"{EXAMPLES}/{name}"))
        sense = SubElement(node, "sense", id=str(uuid.uuid5(_ENTRIES, guid)))
        if gloss := entry.gloss or next(iter(entry.guesses), ""):
            add_text(sense, "gloss", gloss, gloss_language)
        note = f"Occurrences: {entry.occurrences}." + f" Speakers: {', '.join(entry.speakers)}." * bool(entry.speakers)
        if gloss and not entry.gloss:
            note += f" The gloss is a guess from the translations: {', '.join(entry.guesses)}."
        add_text(SubElement(node, "note"), "form", note, "en")
    indent(lift)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(lift, encoding="unicode")}\n'
