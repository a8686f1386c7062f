"""Which tiers of an ELAN file or a TextGrid hold speech, translations, words or phones, and who speaks on them.

Neither format says so. Names and types are the evidence, then how the tiers lie in time; where that leaves a doubt
that would change the result, the user is asked.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import combinations
from pathlib import Path
from statistics import fmean

from rapidfuzz.fuzz import ratio

from gpu_utd.corpus.recordings import nfc
from gpu_utd.corpus.tables import words_in
from gpu_utd.corpus.turns import merge_turns
from gpu_utd.errors import InputError, listed
from gpu_utd.records import Turn

Interval = tuple[float, float, str]

# What a tier holds, by a word of its name or type. Of several, the one that comes first here wins: `word notes`.
_CONTENTS = {
    "notes": r"notes?|nt|notas?|comments?|commentaires?|comentarios?|kommentare?|remarks?|remember|title|meta(data)?"
    r"|gest(ure|e|o)?s?|hands?|[lr]h|gaze|head|face|eye(brow)?s?|posture|actions?|activity|events?|noises?|music"
    r"|background|codes?|coding|context|markers?|sections?|topics?|scenes?|episodes?|tasks?|trials?|style|errors?",
    "translation": r"transl(?!it)\w*|tradu\w+|ubersetz\w+|ft[a-z]?|free|phrase gls",
    "analysis": r"gloss\w*|glos[ae]s?|gls|ge|gl|morph\w*|mb|pos|ps|lemmas?|lit|literal|tones?|tobi|stress|pitch|vot",
    "words": r"words?|wrd|wd|mots?|palabras?|palavras?|wort|worter|ort|tokens?",
    "transcription": r"kan|syll\w*|utterances?|utt|phrases?|sentences?|speech|spch|transcri\w+|trs|text|txt|tx|orth\w*"
    r"|ipa|phonetic|ipus?|turns?|silences|vad|default|ref|segnum",
    "phones": r"phon(e|eme)?s?|phn|segments?|mau",
    "speaker": r"speakers?|spk|sp(?= \d)|participant|locuteur|hablante|sprecher|interviewe[er]",
    "language": r"english|eng?|french|francais|fr[ae]?|spanish|espanol|es|spa|portugues|portuguese|pt|por|german"
    r"|deutsch|russian|rus?|chinese|indonesian|swahili|arabic|hindi",
}
_LEVELS = ("words", "transcription", "phones")
_SPOKEN = (*_LEVELS, "speaker")
_LEVEL_WORD = re.compile(rf"(?<![^\W_])({'|'.join(_CONTENTS[level] for level in _LEVELS)})(?![^\W_])", re.IGNORECASE)
_PAUSE = re.compile(
    r"sil|sp|h#|non-?speech|%ignore%|[#_+*.♪ -]+|\([\d.]+\)|[<\[{(]+ ?(p:?|eps|sil\w*|sp|pause|noise|music"
    r"|applause|laugh\w*|cough\w*|breath\w*|nib|ns|sl|lg|br|cg|ls) ?[>\]})]+",
    re.IGNORECASE,
)
_PAUSE_OR_WORD = {"silent", "silence", "pause", "noise", "pau", "epi"}
_LEIPZIG_GLOSS = re.compile(r"\w[-.=:][A-Z]{2,}\b|\b[A-Z]{2,}[-.=:]\w|\b[123](?i:sg|pl|du)\b")
_TWO_WORDS = re.compile(r"[^\W\d] [^\W\d]")


class UnclearTiersError(InputError):
    """Only the user can choose. Passing over the file would give another result in silence, so this stops a run."""


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: tuple[Interval, ...]  # those with a label
    untranscribed: tuple[Interval, ...] = ()  # marked as something, and left blank
    end: float = 0.0  # of a TextGrid's tier
    participant: str | None = None
    kind: str = ""  # ELAN's linguistic type
    parent: str | None = None
    subdivides: bool = False  # several of its annotations share one span, as the words or morphemes of a sentence do
    coded: bool = False  # its labels come from a controlled vocabulary

    @cached_property
    def named(self) -> str | None:
        """What its name says that it holds. On a top-level tier, `MB` or `NT` is sooner a speaker's initials."""
        name = self.name.rpartition("@")[0] or self.name
        return _content(name if self.parent else re.sub(r"(?<![^\W\d_])(?!SP)[A-Z]{2}(?![^\W\d_])", "", name))

    @cached_property
    def holds(self) -> str | None:
        """What its name says, or else its type."""
        typed = None if self.kind == "default-lt" else _content(self.kind)
        return typed or self.named if self.named in (None, "speaker", "language") else self.named

    @cached_property
    def spoken(self) -> tuple[Interval, ...]:
        """All that is marked on it but pauses."""
        labels = {label for _, _, label in self.intervals}
        pauses = {label for label in labels if is_pause(label, self.named)}
        if labels == {"s", "x"}:  # ELAN's silence recognizer
            pauses = {"s"}
        return (*(each for each in self.intervals if each[2] not in pauses), *self.untranscribed)


def _content(name: str) -> str | None:
    words = " ".join(words_in(name))
    return next((content for content, pattern in _CONTENTS.items() if re.search(rf"\b({pattern})\b", words)), None)


def is_pause(label: str, level: str | None = None) -> bool:
    """Whether a label marks a pause or a noise. Among words, `silence` is a word."""
    return bool(_PAUSE.fullmatch(label)) or (level != "words" and label.lower() in _PAUSE_OR_WORD)


def _seconds(*tiers: Tier) -> float:
    turns = merge_turns(Turn(onset, offset) for tier in tiers for onset, offset, _ in tier.spoken)
    return sum(turn.offset - turn.onset for turn in turns)


def _within(tier: Tier, others: Sequence[Tier]) -> bool:
    """A sentence tier is within its word tier in this sense: it adds only the gaps between the words."""
    return _seconds(tier, *others) - _seconds(*others) <= 0.2 * _seconds(tier)


def _take_turns(first: Tier, second: Tier) -> bool:
    lengths = _seconds(first), _seconds(second)
    return sum(lengths) - _seconds(first, second) < 0.5 * min(lengths)


def _names(tiers: Iterable[Tier]) -> str:
    return listed((tier.name for tier in tiers), 30)


def _unclear(path: Path, setting: str, content: str, tiers: Iterable[Tier]) -> UnclearTiersError:
    return UnclearTiersError(f"{path}: set {setting} to the tiers that hold {content}, out of: {_names(tiers)}")


def named_tiers(tiers: Sequence[Tier], choice: str, path: Path) -> list[Tier]:
    """The tiers that `choice` names: one name, or names and wildcards between commas."""
    wanted = nfc(choice).casefold()
    patterns = [pattern.strip() for pattern in wanted.split(",")]
    chosen = [tier for tier in tiers if nfc(tier.name).casefold() == wanted] or [
        tier for tier in tiers if any(fnmatchcase(nfc(tier.name).casefold(), pattern) for pattern in patterns)
    ]
    if not chosen:
        raise InputError(f"{path} has no tier '{choice}'; it has: {_names(tiers)}")
    return chosen


def _maybe_speech(tiers: Sequence[Tier]) -> list[Tier]:
    """The top-level tiers that are not evidently something else. Where only translations are, they mark the speech."""
    top = [tier for tier in tiers if tier.parent is None and tier.spoken and tier.holds != "notes"]
    top = [tier for tier in top if not tier.coded or tier.holds in _SPOKEN]
    return [tier for tier in top if tier.holds not in ("translation", "analysis")] or top


def speech_tiers(tiers: Sequence[Tier], path: Path) -> list[Tier]:
    """Those whose name says speech, or that are their participant's only tier; else tiers that take turns."""
    candidates = _maybe_speech(tiers)
    tiers_of = Counter(tier.participant for tier in candidates if tier.participant)
    spoken = [tier for tier in candidates if tier.holds in _SPOKEN]

    def is_a_speakers(tier: Tier) -> bool:
        alone = tiers_of[tier.participant or ""] == 1
        return alone and (tier in spoken or all(_take_turns(tier, other) for other in spoken))

    sure = [tier for tier in candidates if tier.named in _SPOKEN or is_a_speakers(tier)]
    taken = list(sure)
    for tier in sorted((tier for tier in candidates if tier not in sure), key=lambda tier: tier.named == "language"):
        if _within(tier, sure) or any(_within(tier, [other]) and _within(other, [tier]) for other in taken):
            continue  # it only describes speech that is taken already
        if (sure and tier.holds not in _SPOKEN) or not all(_take_turns(tier, other) for other in taken):
            raise _unclear(path, "corpus.tier", "speech", candidates)
        taken.append(tier)
    return taken


def speaker_of(tier: Tier, tiers: Sequence[Tier]) -> str | None:
    """Its participant, the speaker in a name like `tx@Ana` or `Ana - words`, or its name if it takes turns."""

    def bare(name: str) -> str:
        return _LEVEL_WORD.sub("", name).strip(" -_.:()[]\"'")

    speaker, _, level = tier.name.rpartition(" - ")
    if tier.participant or (speaker and not bare(level)):
        speaker = tier.participant or speaker
    elif "@" in tier.name:
        speaker = tier.name.rpartition("@")[2]
    else:
        others = (other for other in _maybe_speech(tiers) if bare(other.name) not in ("", bare(tier.name)))
        speaker = bare(tier.name) if any(_take_turns(tier, other) for other in others) else ""
    return nfc(speaker) or None


def translation_tiers(tiers: Sequence[Tier], path: Path, also_speech: bool) -> list[Tier]:
    """Those whose name or type says so, or else the sentences that hang from a transcription; one for each utterance.

    A file's only tier is its translation, unless the file is `also_speech`.
    """
    filled = [tier for tier in tiers if tier.intervals and tier.holds not in ("notes", "words", "phones")]
    if len(filled) == sum(bool(tier.intervals) for tier in tiers) == 1 and not also_speech:
        return filled
    speech = [tier for tier in _maybe_speech(tiers) if tier.holds not in ("translation", "analysis")]
    transcriptions = [tier for tier in speech if tier.holds in _SPOKEN or tier.participant] or speech[:1]
    others = [tier for tier in filled if tier not in transcriptions and tier.named not in _LEVELS]
    possible = [tier for tier in others if not (tier.subdivides or tier.coded)]
    prose = [tier for tier in possible if not _often(tier, _LEIPZIG_GLOSS)]
    by_name = {tier.name: tier for tier in tiers}
    chosen = (
        [tier for tier in prose if tier.named == "translation"]
        or [tier for tier in prose if tier.holds == "translation"]
        or [tier for tier in prose if tier.named == "language"]
        or [tier for tier in prose if tier.holds is None and tier.parent and _retells(tier, by_name.get(tier.parent))]
    )
    if (prose and not chosen) or any(_rivals(*two) for two in combinations(chosen, 2)):
        raise _unclear(path, "corpus.translation_tier", "one translation", chosen or possible)
    return chosen


def _often(tier: Tier, pattern: re.Pattern) -> bool:
    return 3 * sum(bool(pattern.search(label)) for _, _, label in tier.intervals) > len(tier.intervals)


def _retells(tier: Tier, parent: Tier | None) -> bool:
    """Whether a tier has a sentence in other words for sentences of its parent."""
    if not (parent and _often(tier, _TWO_WORDS) and _often(parent, _TWO_WORDS)):
        return False
    said = {(onset, offset): label for onset, offset, label in (*parent.intervals, *parent.untranscribed)}
    if any(each[:2] not in said for each in tier.intervals):
        return False
    return fmean(ratio(said[onset, offset], label) for onset, offset, label in tier.intervals) < 60


def _rivals(first: Tier, second: Tier) -> bool:
    """Whether two tiers label the same utterances, as translations into two languages do."""
    if first.parent and second.parent:
        return first.parent == second.parent
    return not _take_turns(first, second)


def level_tiers(tiers: Sequence[Tier], level: str) -> list[Tier]:
    """The tiers of `words` or of `phones`, as aligners name them, whose intervals have times of their own."""
    return [tier for tier in tiers if tier.holds == level and tier.intervals and not tier.subdivides]


def word_tiers(tiers: Sequence[Tier], path: Path) -> list[Tier]:
    """The tiers of words, or else of the terms that `export` wrote, or else the only tier."""
    filled = [tier for tier in tiers if tier.intervals]
    chosen = level_tiers(tiers, "words") or [tier for tier in filled if re.fullmatch(r"terms(-\d+|@.*)*", tier.name)]
    if not chosen and len(filled) > 1:
        raise _unclear(path, "review_tier", "words", filled)
    return chosen or filled
