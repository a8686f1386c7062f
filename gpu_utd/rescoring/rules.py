"""Ranked pairs ranked again by their translations: by our rule, or by that of Bansal et al. 2017."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit

from gpu_utd.records import Floats, Integers, Recording
from gpu_utd.rescoring.dtw import dtw_scores
from gpu_utd.rescoring.translations import (
    Utterances,
    read_stop_words,
    shared_words,
    translated_utterances,
    without_apostrophes,
    word_blocks,
)
from gpu_utd.runtime.blocks import slices
from gpu_utd.settings.stages import NONE, Agreement, Auto, Bansal, Rescoring
from gpu_utd.tensors import Matches, Segments, Spans, Speech, Stretches, fragments_of

RAREST = 8  # shared words of a pair that are looked at
NEAR = 15  # frames between the middles of fragments in one place
FEWEST = 100  # pairs that the scale of the scores is measured on
HALF_VOTE = 0.6  # how far below the last trusted pair one with half a vote stands
PRIOR_VOTES = 0.3  # cast by the corpus as a whole, in each place
WIDESPREAD = 0.3  # the discount for a word with many votes all over the utterance
CONVINCING, STEEPNESS = 2.7, 1.4  # of the curve from evidence to bonus
FULL_BONUS = 5.75  # in standing: it takes a pair to a rank about 300 times better


BLOCK = 65_536  # pairs


def standing(score: Floats, trusted: int) -> Floats:
    """Falling scores on a scale of their own: 0 at the last trusted pair, and 1 more where e times fewer pairs lead."""
    last = min(max(trusted, FEWEST), len(score)) - 1
    unit = (score[last // 30] - score[last // 3]) / np.log(10)
    return (score - score[last]) / max(unit, 1e-6)


def with_agreement(
    sound: Floats, utterance: Integers, middle: Integers, utterances: Utterances, weight: float
) -> Floats:
    """The pairs' `standing` (P,) plus their bonus. `utterance` and `middle` (a frame) have a row per side: (2, P)."""
    vote = expit(np.maximum(sound + HALF_VOTE, -5))
    evidence = word_evidence(vote, utterance, middle, utterances)
    return sound + weight * FULL_BONUS * expit(STEEPNESS * (evidence - CONVINCING))


def word_evidence(vote: Floats, utterance: Integers, middle: Integers, utterances: Utterances) -> Floats:
    """For each pair, the evidence that both sides mean one of their shared words: (P,), -inf if they share none.

    Each pair votes for its shared words in both of its places. The evidence is the log of a word's share of a place's
    votes over its share of all utterances. A rare word elsewhere in the sentence gets few of the votes here.
    """
    shared = shared_words(utterances, utterance[0], utterance[1], RAREST)[1].tocsc()
    cast, evidence = votes_by_frame(middle, vote, NEAR), np.full(len(vote), -np.inf)
    for words in word_blocks(np.diff(shared.indptr)):
        entries = shared[:, words].tocoo()
        pair, word = entries.row, entries.col.astype(np.int64) + words.start
        chance, votes, frames = utterances.frequency[word] / len(utterances), vote[pair], middle[:, pair]
        here = votes_near(word * (len(cast) + NEAR) + frames, votes, NEAR)
        anywhere = votes_near(word * len(utterances) + utterance[:, pair], votes, 0)
        lift = (here + PRIOR_VOTES * chance) / (cast[frames] + PRIOR_VOTES) / chance
        np.maximum.at(evidence, pair, (np.log(lift) - WIDESPREAD * np.log(anywhere)).mean(axis=0))
    return evidence


def votes_by_frame(middle: Integers, vote: Floats, reach: int) -> Floats:
    """For every frame up to the last of `middle` (2, N), the sum of the votes (N,) cast within `reach` of it."""
    width = 2 * reach + 1
    total = np.zeros(int(middle.max()) + 1 + width)
    for side in middle:
        np.add.at(total[reach + 1 :], side, vote)
    np.cumsum(total, out=total)
    return total[width:] - total[:-width]


def votes_near(position: Integers, vote: Floats, reach: int) -> Floats:
    """For each of the positions (2, N), the sum of the votes (N,) cast within `reach` of it."""
    places, place = np.unique(position.ravel(), return_inverse=True)
    total = np.append(0, np.bincount(place, np.tile(vote, 2)).cumsum())
    low, high = (np.searchsorted(places, places + shift) for shift in (-reach, reach + 1))
    return (total[high] - total[low])[place].reshape(position.shape)


def jaccard(utterances: Utterances, first: Integers, second: Integers) -> Floats:
    """The share of their content words that two utterances have in common: (P,), 0 if they have none at all."""
    common, size = shared_words(utterances, first, second, 0)[0], np.diff(utterances.words.indptr)
    return common / np.maximum(size[first] + size[second] - common, 1)


def bansal_scores(dtw: Floats, utterance: Integers, utterances: Utterances, alpha: float) -> Floats:
    """The score of each pair, from the utterances (2, P) of its sides: (P,).

    A pair inside one utterance keeps its DTW score, as published. The rule is silent on pairs with an untranslated
    side. Each takes the score that leaves as many of the mixed pairs above it as DTW alone would.
    """
    translated = (utterance >= 0).all(axis=0)
    mixed, scores = translated & (utterance[0] != utterance[1]), dtw.copy()
    if mixed.any():
        scores[mixed] = (1 - alpha) * dtw[mixed] + alpha * jaccard(utterances, *utterance[:, mixed])
        before, after = (np.concatenate([[0], np.sort(each[mixed]), [1]]) for each in (dtw, scores))
        scores[~translated] = np.interp(dtw[~translated], before, after)
    return scores


@dataclass(frozen=True)
class Rescored:
    matches: Matches  # the same pairs, best first. As many are trusted as before
    ran: Rescoring  # NONE if the translations had nothing to say
    warnings: tuple[str, ...] = ()


def choose_rescoring(settings: Rescoring, usual: Rescoring) -> Rescoring:
    """`auto` stands for the method's usual one."""
    return usual if isinstance(settings, Auto) else settings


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
    stop_words: frozenset[str] = frozenset(),
) -> Rescored:
    """Rank the whole list again. `settings` is what `choose_rescoring` gave."""
    untranslated = isinstance(settings, Agreement) and not any(each.translations for each in recordings)
    if untranslated or not isinstance(settings, Agreement | Bansal):
        return Rescored(matches, NONE())  # the usual case, which the summary mentions without a warning
    spelling = without_apostrophes if isinstance(settings, Bansal) else str
    utterances = translated_utterances(recordings, stop_words, spelling)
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
