"""NED and coverage at every depth of a ranked list of pairs."""

from dataclasses import dataclass

import numpy as np

from gpu_utd.evaluation.arrays import ratio
from gpu_utd.evaluation.metrics import NEVER, first_cover, match_scores, transcribed_classes
from gpu_utd.evaluation.ned import pair_ned, spoken
from gpu_utd.evaluation.transcription import Reference, Timeline, phone_timeline, reference_of, renumbered, transcribe
from gpu_utd.output.classes import as_written
from gpu_utd.records import Floats, Gold, Integers, Pairs

POINTS_PER_AXIS = 100


@dataclass(frozen=True)
class Ranking:
    """Running totals down a list of pairs. Ranks count from 0."""

    score: Floats  # (P,)
    ned_sum: Floats  # (P + 1,) over the first n pairs
    unscored: Integers  # ranks of the pairs with a side that holds no phone, which have no NED
    covered_at: Integers  # for each phone of speech, the rank of the first pair to cover it; sorted
    scored_at: Integers  # the same among the pairs that have a NED, for the phones they cover
    first_ned_sum: Floats  # running sum of the NED of those pairs

    def point(self, pairs: int) -> dict:
        """The figures of the first `pairs` pairs."""
        scored_phones = np.searchsorted(self.scored_at, pairs)
        return {
            "pairs": pairs,
            "score": float(self.score[pairs - 1]) if pairs else None,
            "coverage": ratio(np.searchsorted(self.covered_at, pairs), len(self.covered_at)),
            "ned": ratio(self.ned_sum[pairs], pairs - np.searchsorted(self.unscored, pairs)),
            "first_pair_ned": ratio(self.first_ned_sum[scored_phones], scored_phones),
        }

    def depth(self, coverage: float) -> int | None:
        """The fewest pairs that reach a coverage, or None if the whole list falls short."""
        phones = len(self.covered_at)
        needed = int(np.searchsorted(np.arange(phones + 1) / max(phones, 1), coverage))
        if needed == 0:
            return 0
        return int(self.covered_at[needed - 1]) + 1 if needed <= np.sum(self.covered_at != NEVER) else None

    def curve(self, through: int) -> list[dict]:
        """Points at even steps of coverage and of log pairs, with one at `through` pairs and one at the end."""
        if not len(self.score):
            return []
        reached = self.covered_at[self.covered_at != NEVER]
        by_coverage = reached[:: max(1, len(reached) // POINTS_PER_AXIS)] + 1
        by_pairs = np.geomspace(1, len(self.score), POINTS_PER_AXIS).round().astype(np.int64)
        return [self.point(pairs) for pairs in sorted({*by_coverage.tolist(), *by_pairs.tolist(), through} - {0})]


def rank_pairs(phones: Timeline, pairs: Pairs) -> Ranking:
    """Score each pair once, at the times that a class file would hold."""
    runs = transcribe(phones, renumbered(as_written(pairs.as_classes()).fragments, phones.spans.ids))
    spellings, spelling = spoken(phones, runs)
    transcribed = runs.transcribed
    unscored = np.flatnonzero(~(transcribed[0::2] & transcribed[1::2]))
    ned = pair_ned(spellings, spelling[0::2], spelling[1::2])
    ned[unscored] = 0

    rank = np.arange(len(pairs)).repeat(2)
    covered_at = scored_at = np.sort(first_cover(phones, runs, rank))
    if len(unscored):
        rank.reshape(-1, 2)[unscored] = NEVER
        scored_at = np.sort(first_cover(phones, runs, rank))
    scored_at = scored_at[scored_at != NEVER]
    ned_sum, first_ned_sum = np.append(0, np.cumsum(ned)), np.append(0, np.cumsum(ned[scored_at]))
    return Ranking(pairs.score, ned_sum, unscored, covered_at, scored_at, first_ned_sum)


def score_pairs(gold: Gold, pairs: Pairs, trusted: int) -> dict:
    """The scores of the first `trusted` pairs as a class file, their `first_pair_ned`, and the whole list's `curve`."""
    return pair_scores(reference_of(gold), pairs, trusted)


def pair_scores(reference: Reference, pairs: Pairs, trusted: int) -> dict:
    ranking, trusted = rank_pairs(reference.phones, pairs), min(trusted, len(pairs))
    point, classes = ranking.point(trusted), as_written(pairs[:trusted].as_classes())
    return {
        "ned": point["ned"],
        "coverage": point["coverage"],
        **match_scores(reference, *transcribed_classes(reference.phones, classes)),
        "first_pair_ned": point["first_pair_ned"],
        "curve": ranking.curve(through=trusted),
    }


def at_coverage(gold: Gold, pairs: Pairs, coverage: float) -> dict | None:
    """The point of the curve at the fewest pairs that reach a coverage (a fraction), or None if none do."""
    ranking = rank_pairs(phone_timeline(gold), pairs)
    depth = ranking.depth(coverage)
    return None if depth is None else ranking.point(depth)
