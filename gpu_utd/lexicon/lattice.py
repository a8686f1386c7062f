"""Every way to cut the stretches at likely places, and how likely each word of those is."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.runtime.compiled import compiled
from gpu_utd.segments.syllables import between_edges, edges_among, peaks, stretch_of
from gpu_utd.tensors import Segments, Spans, Stretches, ragged_range

SHORTEST, LONGEST = 4, 150  # frames in a word, unless its stretch is shorter or the word is known
WIDEST_GAP = 40  # frames without a possible cut
FIRST, INNER, LAST = 1.25, 1.1, 1.7  # times the usual length, which the prior favours by a word's place in its stretch
LENGTH_WEIGHT = 1.2  # of the squared logarithm of a word's length over that
WORD_COST = 0.8
EVIDENCE_WEIGHT = 1.5
SAME = 0.6  # of their union, that two candidates have in common if they are the same word
PEAK = 2


def possible_edges(evidence: Tensor) -> Tensor:
    """The rows at which the evidence (T,) has a peak."""
    return peaks(evidence, PEAK).nonzero()[:, 0]


def candidate_words(possible: Tensor, stretches: Stretches, fixed: Spans) -> Segments:
    """The spans between possible edges. Some chain of them covers each stretch, and every chain has the `fixed` ones.

    Those are in order, apart, and each inside one of the stretches.
    """
    pins = torch.stack([fixed.start, fixed.end], dim=1).flatten()

    def in_fixed(rows: Tensor) -> Tensor:
        return torch.searchsorted(pins, rows, right=True) % 2 == 1

    free = possible[~in_fixed(possible - SHORTEST) & ~in_fixed(possible) & ~in_fixed(possible + SHORTEST - 1)]
    edges = torch.cat([edges_among(free, stretches, SHORTEST), pins]).unique()
    bare = ~torch.isin(edges[:-1], stretches.end) & ~in_fixed(edges[:-1])
    start, width = edges[:-1][bare], edges.diff()[bare]
    parts = (width - 1) // WIDEST_GAP + 1
    row, step = ragged_range(parts)
    words = between_edges(
        torch.cat([edges, start[row] + step * width[row] // parts[row]]).unique(), stretches, 1, LONGEST
    )
    apart = torch.searchsorted(pins, words.start, right=True) == torch.searchsorted(pins, words.end)
    words = words[apart & ~in_fixed(words.start)]
    start, order = torch.cat([words.start, fixed.start]).sort(stable=True)
    stretch = stretch_of(start, stretches)
    return Segments(start, torch.cat([words.end, fixed.end])[order], stretch, stretches.recording[stretch])


def word_scores(words: Segments, evidence: Tensor, stretches: Stretches, usual: float) -> Tensor:
    """What each candidate adds to the log odds of a chain, for its length and for the cut that ends it: (N,)."""
    first, last = words.start == stretches.start[words.stretch], words.end == stretches.end[words.stretch]
    oddness = (words.length / (usual * torch.where(last, LAST, torch.where(first, FIRST, INNER)))).log()
    return EVIDENCE_WEIGHT * evidence[words.end].masked_fill(last, 0) - LENGTH_WEIGHT * oddness.square() - WORD_COST


def best_chains(words: Segments, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Which candidates make up the best chain across each stretch, and each one's probability over all chains."""
    edges, nodes = torch.stack([words.start, words.end]).unique(return_inverse=True)
    chosen, probability = np.zeros(len(words), np.bool_), np.zeros(len(words))
    bounds = np.append(0, words.stretch.unique_consecutive(return_counts=True)[1].cumsum(0).cpu().numpy())
    start, end = nodes.cpu().numpy()
    sums = np.full((3, len(edges)), -np.inf)
    _forward_backward(
        bounds, start, end, scores.double().cpu().numpy(), *sums, np.full(len(edges), -1), chosen, probability
    )
    return torch.from_numpy(chosen).to(scores.device), torch.from_numpy(probability).to(scores)


def certainty(words: Spans, chosen: Tensor, probability: Tensor) -> Tensor:
    """For each chosen candidate, the probability of a word with nearly its edges."""
    best = words[chosen]
    under = holding(words, best)
    same = shared(words, best[under]) >= SAME
    thousandths = torch.zeros_like(best.start).index_add_(0, under, (1000 * probability * same).round().long())
    return (thousandths / 1000).clamp_(max=1)


def holding(spans: Spans, chain: Spans) -> Tensor:
    """The last of a chain, which is in order, to start at or before the middle of each span."""
    return (torch.searchsorted(chain.start, (spans.start + spans.end) // 2, right=True) - 1).clamp_(min=0)


def shared(one: Spans, other: Spans) -> Tensor:
    """The share of their union that spans have in common, row by row; below 0 if they are apart."""
    common = torch.minimum(one.end, other.end) - torch.maximum(one.start, other.start)
    return common / (torch.maximum(one.end, other.end) - torch.minimum(one.start, other.start))


@compiled
def _forward_backward(
    bounds: NDArray,
    start: NDArray,
    end: NDArray,
    score: NDArray,
    best: NDArray,
    before: NDArray,
    after: NDArray,
    arrival: NDArray,
    chosen: NDArray,
    probability: NDArray,
) -> None:
    for stretch in range(len(bounds) - 1):
        low, high, last = bounds[stretch], bounds[stretch + 1], 0
        best[start[low]] = before[start[low]] = 0
        for word in range(low, high):
            last = max(last, end[word])
            before[end[word]] = np.logaddexp(before[end[word]], before[start[word]] + score[word])
            if best[start[word]] + score[word] > best[end[word]]:
                best[end[word]], arrival[end[word]] = best[start[word]] + score[word], word
        after[last] = 0
        for word in range(high - 1, low - 1, -1):
            after[start[word]] = np.logaddexp(after[start[word]], score[word] + after[end[word]])
            probability[word] = np.exp(before[start[word]] + score[word] + after[end[word]] - before[last])
        word = arrival[last]
        while word >= 0:
            chosen[word] = True
            word = arrival[start[word]]
