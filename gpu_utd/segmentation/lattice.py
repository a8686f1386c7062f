"""Every way to cut the stretches at likely places, and the best of those ways."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpu_utd.runtime.compiled import compiled
from gpu_utd.segments.syllables import between_edges, edges_among, peaks
from gpu_utd.tensors import Segments, Stretches, ragged_range

SHORTEST, LONGEST = 4, 100  # frames in a word, unless its whole stretch is shorter
USUAL = 26  # frames in a word inside a stretch
OUTER = 1.7  # times that, for the first and the last
DEVIATION = 0.7  # of the logarithm of a word's length
WORD_COST = 0.5
EVIDENCE_WEIGHT = 1.4


def candidate_words(evidence: Tensor, stretches: Stretches) -> Segments:
    """The spans between peaks of the evidence (T,). Some chain of them covers each stretch."""
    edges = edges_among(peaks(evidence, 2).nonzero()[:, 0], stretches, SHORTEST)
    gaps = between_edges(edges, stretches, 1, LONGEST)
    bare = edges[:-1][~torch.isin(edges[:-1], torch.cat([gaps.start, stretches.end]))]  # no peak within reach
    width = edges[torch.searchsorted(edges, bare, right=True)] - bare
    parts = width // USUAL
    row, step = ragged_range(parts)
    return between_edges(
        torch.cat([edges, bare[row] + step * width[row] // parts[row]]).unique(), stretches, 1, LONGEST
    )


def word_scores(words: Segments, evidence: Tensor, stretches: Stretches) -> Tensor:
    """What each candidate adds to a segmentation, for its length and for the cut that ends it: (N,)."""
    first, last = words.start == stretches.start[words.stretch], words.end == stretches.end[words.stretch]
    oddness = (words.length / (USUAL * torch.where(first | last, OUTER, 1.0))).log() / DEVIATION
    return EVIDENCE_WEIGHT * evidence[words.end].masked_fill(last, 0) - 0.5 * oddness.square() - WORD_COST


def best_cover(words: Segments, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Which candidates make up the best chain across each stretch, and how far the best through each falls short."""
    edges, nodes = torch.stack([words.start, words.end]).unique(return_inverse=True)
    chosen, regret = np.zeros(len(words), np.bool_), np.zeros(len(words))
    bounds = np.append(0, words.stretch.unique_consecutive(return_counts=True)[1].cumsum(0).cpu().numpy())
    start, end = nodes.cpu().numpy()
    _viterbi(bounds, start, end, scores.double().cpu().numpy(), len(edges), chosen, regret)
    return torch.from_numpy(chosen).to(scores.device), torch.from_numpy(regret).to(scores)


@compiled
def _viterbi(
    bounds: NDArray, start: NDArray, end: NDArray, score: NDArray, nodes: int, chosen: NDArray, regret: NDArray
) -> None:
    before, after, arrival = np.full(nodes, -np.inf), np.full(nodes, -np.inf), np.full(nodes, -1)
    for stretch in range(len(bounds) - 1):
        low, high = bounds[stretch], bounds[stretch + 1]
        last = end[low:high].max()
        before[start[low]] = after[last] = 0
        for word in range(low, high):
            if before[start[word]] + score[word] > before[end[word]]:
                before[end[word]], arrival[end[word]] = before[start[word]] + score[word], word
        for word in range(high - 1, low - 1, -1):
            after[start[word]] = max(after[start[word]], score[word] + after[end[word]])
            regret[word] = before[last] - (before[start[word]] + score[word] + after[end[word]])
        word = arrival[last]
        while word >= 0:
            chosen[word] = True
            word = arrival[start[word]]
