"""The tiers of Praat TextGrids and ELAN files, and which of them hold speech or translations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.tables import read_text
from gpu_utd.corpus.turns import merge_turns
from gpu_utd.errors import InputError, listed
from gpu_utd.records import Translation, Turn

_TRANSLATION = re.compile(r"transl|tradu|übersetz|phrase-gls|(?<![a-z])(ft[a-z]?|free)(?![a-z])", re.IGNORECASE)
_LEVEL = re.compile(
    r"(word|phone|phoneme|syllable|segment|utterance|phrase|sentence|speech|transcription|transcript|text|note"
    r"|comment|gloss|silence|default|ort|mau|kan|tx|ref)s?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: tuple[tuple[float, float, str], ...]  # those with a label
    participant: str | None = None
    dependent: bool = False
    kind: str = ""  # ELAN's linguistic type


def read_textgrid(path: Path) -> list[Tier]:
    """The interval tiers of a TextGrid in either text form."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(path)
    try:
        tiers = [
            Tier(tier["name"], tuple((float(start), float(end), label) for start, end, label in tier["entries"]))
            for tier in parseTextgridStr(text)["tiers"]
            if tier["class"] == "IntervalTier"
        ]
    except Exception as error:  # praatio raises whatever its string handling runs into
        raise InputError(f"{path} is not a whole TextGrid; open it in Praat and save it as a text file") from error
    # Praat's own detector labels the pauses too.
    return [
        Tier(tier.name, tuple(each for each in tier.intervals if each[2] != "silent"))
        if {label for _, _, label in tier.intervals} <= {"silent", "sounding"}
        else tier
        for tier in tiers
    ]


def _named(tiers: Sequence[Tier], choice: str, path: Path) -> list[Tier]:
    """The tiers that `choice` names: one name, or names and wildcards between commas."""
    wanted = nfc(choice).casefold()
    patterns = [pattern.strip() for pattern in wanted.split(",")]
    chosen = [tier for tier in tiers if nfc(tier.name).casefold() == wanted] or [
        tier for tier in tiers if any(fnmatchcase(nfc(tier.name).casefold(), pattern) for pattern in patterns)
    ]
    if not chosen:
        raise InputError(f"{path} has no tier '{choice}'; it has: {listed((tier.name for tier in tiers), 12)}")
    return chosen


def _speaker_in(name: str) -> str | None:
    """The speaker that a tier's name spells out, as in `tx@Ana` or `Ana - words`."""
    if "@" in name:
        return name.rpartition("@")[2] or None
    speaker, _, level = name.rpartition(" - ")
    return speaker if speaker and _LEVEL.fullmatch(level) else None


def _covers(outer: Tier, inner: Tier) -> bool:
    def seconds(*tiers: Tier) -> float:
        turns = merge_turns(Turn(onset, offset) for tier in tiers for onset, offset, _ in tier.intervals)
        return sum(turn.offset - turn.onset for turn in turns)

    return seconds(outer, inner) - seconds(outer) <= 0.05 * seconds(inner)


def speech_in(tiers: Sequence[Tier], choice: str | None, path: Path) -> list[Turn]:
    """The labelled intervals of the chosen tiers, or of all top-level ones, with their speakers."""
    top = [tier for tier in tiers if not tier.dependent]
    # A bare name is a speaker's when several tiers take turns; a tier within another only describes it.
    voices: list[Tier] = []
    for tier in sorted(top, key=lambda tier: sum(onset - offset for onset, offset, _ in tier.intervals)):
        plain = not (_LEVEL.fullmatch(tier.name) or _TRANSLATION.search(tier.name))
        if plain and tier.intervals and not any(_covers(voice, tier) for voice in voices):
            voices.append(tier)
    turns = []
    for tier in top if choice is None else _named(tiers, choice, path):
        speaker = tier.participant or _speaker_in(tier.name) or (tier.name if voices[1:] and tier in voices else None)
        turns += [Turn(onset, offset, speaker and nfc(speaker)) for onset, offset, _ in tier.intervals]
    return turns


def translations_in(tiers: Sequence[Tier], choice: str | None, path: Path) -> list[Translation]:
    """The labels of the chosen tiers, or of those that are evidently translations."""
    filled = [tier for tier in tiers if tier.intervals]
    if choice is not None:
        chosen = _named(tiers, choice, path)
    else:
        dependent = [tier for tier in filled if tier.dependent]
        only_one_kind = len({tier.kind for tier in dependent}) == 1 and len(dependent) <= len(filled) / 2
        chosen = (
            [tier for tier in filled if _TRANSLATION.search(tier.name)]
            or [tier for tier in filled if _TRANSLATION.search(tier.kind)]
            or (dependent if only_one_kind else [])
            or (filled if len(filled) == 1 else [])
        )
        if filled and not chosen:
            names = listed((tier.name for tier in filled), 12)
            raise InputError(f"{path}: set corpus.translation_tier to the tier with the translations, one of: {names}")
    return [Translation(*interval) for tier in chosen for interval in tier.intervals]
