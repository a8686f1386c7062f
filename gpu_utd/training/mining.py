"""The pairs that a round learns from."""

from dataclasses import replace

import torch

from gpu_utd.pipeline import Matching
from gpu_utd.search.voices import across_voices
from gpu_utd.selection.depth import depth_for_coverage
from gpu_utd.selection.ranking import rank_pairs
from gpu_utd.settings import Cells, Default
from gpu_utd.tensors import Matches, Speech, all_matches

COVERAGE = 0.65  # of the speech, by the pairs taken from the ranking. Deeper ones are wrong too often
ACROSS = 0.15  # pairs between voices, for each of those
ACROSS_LENGTHS = (0.65, 0.8)  # quantiles of the segments' lengths; short matches between voices are mostly chance
PROBES = 3


def best_pairs(found: Matching, speech: Speech, across: bool) -> Matches:
    """The top of the ranking and, with `across`, the best pairs that join two voices, of which it has next to none."""
    pairs = found.matches[: depth_for_coverage(found.matches, speech, found.segments, COVERAGE)]
    if not across:
        return pairs
    more = pairs_across(found, speech)[: int(ACROSS * len(pairs))]
    return all_matches([pairs, more])


def pairs_across(found: Matching, speech: Speech) -> Matches:
    """A ranking of pairs of longer segments whose sides have different voices."""
    length, voice = found.segments.length, speech.stretches.voice[found.segments.stretch]
    if (voice == voice[0]).all():
        return found.matches[:0]
    lengths = torch.stack([length.kthvalue(1 + int(share * len(length))).values for share in ACROSS_LENGTHS])
    chosen = ((length >= lengths[0]) & (length <= lengths[1])).nonzero()[:, 0]
    segments = found.segments[chosen]
    neighbours = across_voices(found.vectors[chosen], segments, speech.stretches, Cells(PROBES), Default.k)
    ranked = rank_pairs(neighbours, speech, segments)
    return replace(ranked, first=chosen[ranked.first], second=chosen[ranked.second])
