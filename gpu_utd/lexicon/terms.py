"""Ranked pairs to terms."""

import math
from bisect import bisect
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gpu_utd.lexicon.communities import commonest_first, communities
from gpu_utd.lexicon.duplicates import joined, without_redundant
from gpu_utd.lexicon.likeness import Likeness
from gpu_utd.lexicon.members import Members, by_blocks, tidy
from gpu_utd.lexicon.occurrences import leaders
from gpu_utd.lexicon.refinement import aligned, best_first, grown, pruned
from gpu_utd.records import Fragments, Recording, Terms
from gpu_utd.settings import Settings
from gpu_utd.settings.stages import Lexicon
from gpu_utd.steps import Extent, Footprint
from gpu_utd.tensors import FRAME_RATE, Matches, Neighbours, Segments, Stretches, fragments_of

PAIRS_PER_SECOND = 4.6  # of speech, at most. That many cover most of it, and a term is less pure than its pairs
SAME_OCCURRENCE = 0.85  # of their union, that fragments have in common if they are merged
DENSITY = 0.05  # of pairs among a community's occurrences. Low, because a segment keeps only a few neighbours
LAST_WEIGHT = 0.2  # of the last trusted pair in the graph; the first has 1
LENIENCE = 0.04  # how much less alike an occurrence may be before its edges have settled and its term is clean


def find_terms(
    matches: Matches,
    trusted: int,
    vectors: Tensor,
    segments: Segments,
    stretches: Stretches,
    recordings: Sequence[Recording],
    settings: Lexicon = Settings.lexicon,
    *,
    frames: Tensor | None = None,
    neighbours: Neighbours | None = None,
) -> Terms:
    """The lexicon, from the whole ranking and the number of its pairs that are trusted.

    With `frames`, terms are purer than by the embeddings alone. With `neighbours`, they reach past the trusted pairs.
    """
    trusted = min(trusted, math.ceil(PAIRS_PER_SECOND * int(stretches.length.sum()) / FRAME_RATE))

    members = seeds(matches[:trusted], segments)
    if len(members):
        cosine = Likeness(vectors, segments).calibrated(matches, trusted)
        likeness = Likeness(vectors, segments, frames, neighbours).calibrated(matches, trusted)
        members = refined(members, cosine, likeness, settings.likeness)
    number = commonest_first(members.term)
    members = Members(number, members.segment, members.score)[best_first(number, members.score)]
    fragments = fragments_of(segments[members.segment], stretches, tuple(each.id for each in recordings))
    label, score = members.term.cpu().numpy(), members.score.cpu().double().numpy()
    return Terms(fragments, label, speakers_of(fragments, recordings), score)


def seeds(matches: Matches, segments: Segments) -> Members:
    """The communities of the graph whose nodes are occurrences and whose edges are the pairs, weighed by rank."""
    device, weight = matches.score.device, np.linspace(1, LAST_WEIGHT, len(matches))
    fragment, side = torch.cat([matches.first, matches.second]).unique(return_inverse=True)
    spans, support = segments[fragment].to("cpu"), np.bincount(side.cpu().numpy(), np.tile(weight, 2)).astype(float)
    leader = torch.from_numpy(leaders(spans.start.numpy(), spans.end.numpy(), support, SAME_OCCURRENCE)).to(device)
    segment, node, degree = fragment[leader[side]].unique(return_inverse=True, return_counts=True)
    first, second = node.view(2, len(matches))
    term = communities(len(segment), first, second, torch.from_numpy(weight).to(device), DENSITY)
    return tidy(Members(term, segment, degree.float()), segments)


def refined(members: Members, cosine: Likeness, likeness: Likeness, least: float) -> Members:
    """Grow the terms, join those that meet, and keep the occurrences whose likeness to their term reaches `least`."""
    segments, neighbours = likeness.segments, likeness.neighbours
    row_bytes = 16 * cosine.vectors.shape[1]

    def grow(block: Members) -> Members:
        return block if neighbours is None else grown(block, cosine, neighbours, least - LENIENCE)

    def settle(block: Members) -> Members:
        return pruned(aligned(grow(block), cosine), likeness, least - LENIENCE, least)

    members = joined(by_blocks(grow, members, row_bytes), segments)
    return without_redundant(by_blocks(settle, members, row_bytes), segments)


def speakers_of(fragments: Fragments, recordings: Sequence[Recording]) -> tuple[str | None, ...]:
    """The speaker of the turn that holds the middle of each fragment, or else of its recording."""
    onsets = [[turn.onset for turn in recording.speech or ()] for recording in recordings]

    def speaker(number: int, time: float) -> str | None:
        recording, turn = recordings[number], bisect(onsets[number], time) - 1
        return (recording.speech[turn].speaker if recording.speech and turn >= 0 else None) or recording.speaker

    return tuple(map(speaker, fragments.recording.tolist(), ((fragments.onset + fragments.offset) / 2).tolist()))


def footprint(extent: Extent, settings: Settings, _: object) -> Footprint:
    return Footprint(resident=extent.frames * (70 + settings.segment * 900))
