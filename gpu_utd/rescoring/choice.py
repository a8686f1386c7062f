"""The chosen rescoring, from ranked pairs to ranked pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from gpu_utd.blocks import slices
from gpu_utd.records import Integers, Recording
from gpu_utd.rescoring.agreement import standing, with_agreement
from gpu_utd.rescoring.bansal import bansal_scores
from gpu_utd.rescoring.dtw import dtw_scores
from gpu_utd.rescoring.utterances import Utterances, translated_utterances
from gpu_utd.rescoring.words import read_stop_words, without_apostrophes
from gpu_utd.settings.method import Method, Paper
from gpu_utd.settings.rescoring import NONE, Agreement, Auto, Bansal, Rescoring
from gpu_utd.tensors import Matches, Segments, Spans, Speech, Stretches, fragments_of

BLOCK = 65_536  # pairs


@dataclass(frozen=True)
class Rescored:
    matches: Matches  # the same pairs, best first. As many are trusted as before
    ran: Rescoring  # NONE if the translations had nothing to say
    warnings: tuple[str, ...] = ()


def choose_rescoring(settings: Rescoring, method: Method) -> Rescoring:
    """What `auto` stands for. A stop list that cannot be read fails here, so call this before the search."""
    if isinstance(settings, Auto):
        return NONE() if isinstance(method, Paper) else Agreement()
    stop_words_of(settings)
    return settings


def stop_words_of(settings: Rescoring) -> frozenset[str]:
    if not isinstance(settings, Agreement | Bansal) or settings.stop_words is None:
        return frozenset()
    return read_stop_words(settings.stop_words)


def rescore(
    matches: Matches,
    trusted: int,
    speech: Speech,
    segments: Segments,
    recordings: Sequence[Recording],
    settings: Rescoring,
) -> Rescored:
    """Rank the whole list again. `settings` is what `choose_rescoring` gave."""
    untranslated = isinstance(settings, Agreement) and not any(each.translations for each in recordings)
    if untranslated or not isinstance(settings, Agreement | Bansal):
        return Rescored(matches, NONE())  # the usual case, which the summary mentions without a warning
    spelling = without_apostrophes if isinstance(settings, Bansal) else str
    utterances = translated_utterances(recordings, stop_words_of(settings), spelling)
    if not len(utterances):
        return _unchanged(matches, "no recording has a translation with a word in it")
    utterance, middle = _places(matches, segments, speech.stretches, utterances)
    usable = (utterance >= 0).all(axis=0) & (utterance[0] != utterance[1])
    if not usable.any():
        return _unchanged(matches, "no pair joins two different translated utterances")
    if isinstance(settings, Bansal):
        sides = (Spans(segments.start[side], segments.end[side]) for side in (matches.first, matches.second))
        dtw = dtw_scores(speech.frames, *sides).cpu().double().numpy()
        score = torch.from_numpy(bansal_scores(dtw, utterance, utterances, settings.alpha)).to(matches.score)
        ranked = Matches(matches.first, matches.second, score)[score.argsort(descending=True, stable=True)]
        return Rescored(ranked, settings)
    utterance, middle = utterance.compress(usable, axis=1), middle.compress(usable, axis=1)
    sound = standing(matches.score.cpu().double().numpy(), trusted)[usable]
    key = with_agreement(sound, utterance, middle, utterances, settings.weight)
    # These pairs trade ranks, and the scores of those ranks, among themselves. Every other pair stays where it is.
    order = np.arange(len(matches))
    order[usable] = order[usable][np.argsort(-key, kind="stable")]
    moved = torch.from_numpy(order).to(matches.score.device)
    return Rescored(Matches(matches.first[moved], matches.second[moved], matches.score), settings)


def _places(
    matches: Matches, segments: Segments, stretches: Stretches, utterances: Utterances
) -> tuple[NDArray, Integers]:
    """The utterance of each side, or -1, and its middle frame: (2, P) each."""
    utterance, middle = np.empty((2, len(matches)), np.int32), np.empty((2, len(matches)), np.int64)
    for rows in slices(len(matches), BLOCK):
        for number, side in enumerate((segments[matches.first[rows]], segments[matches.second[rows]])):
            utterance[number, rows] = utterances.holding(fragments_of(side, stretches, ()))
            middle[number, rows] = ((side.start + side.end) // 2).cpu().numpy()
    return utterance, middle


def _unchanged(matches: Matches, reason: str) -> Rescored:
    return Rescored(matches, NONE(), (f"{reason}, so the pairs are ranked by their sound alone",))
