"""How far down the ranking pairs can be trusted, judged without gold."""

from dataclasses import replace

import torch

from gpu_utd.records import Corpus
from gpu_utd.selection.evidence import FRAMES_WEIGHT, frame_agreement, sampled_frames
from gpu_utd.selection.ranking import depth_for_coverage
from gpu_utd.settings.features import Features, Plp
from gpu_utd.tensors import Matches, Rows, Segments, Speech, spread_sample

LOWEST_BAR, HIGHEST_BAR = 1.68, 2.25  # scores
PROBED_COVERAGE = 0.25  # the score at this depth says how well the corpus matches itself
PLENTY = 1.96  # that score, from which the lowest bar holds
WARINESS = 2.3  # the rise of the bar for each unit below it
MOST_COVERAGE = 0.8  # the rest of the speech is mostly words that do not repeat, however good the features

CHANCE_PAIRS = 5_000
USUAL_SPREAD = 0.3  # of chance scores, which PLP and Whisper stay within
DEVIATIONS = 2.5  # by which the best of many chance scores rises with their spread

LIKELY_COVERAGE = 0.5
LITTLE = 0.1  # of the speech


def trusted_pairs(matches: Matches, vectors: Rows, speech: Speech, segments: Segments) -> int:
    """How many of the first pairs are worth using.

    Chance gives some high scores in any corpus, so the less speech has a good match, the higher the bar.
    """
    if not len(matches):
        return 0
    inflation = DEVIATIONS * max(chance_spread(vectors, speech.frames, segments) - USUAL_SPREAD, 0)
    probed = float(matches.score[depth_for_coverage(matches, speech, segments, PROBED_COVERAGE) - 1]) - inflation
    bar = min(LOWEST_BAR + WARINESS * max(PLENTY - probed, 0), HIGHEST_BAR) + inflation
    return depth_for_coverage(matches[: int((matches.score > bar).sum())], speech, segments, MOST_COVERAGE)


def likely_pairs(matches: Matches, trusted: int, speech: Speech, segments: Segments) -> int:
    """How many of the first pairs are right often enough to be counted together, where few can be trusted alone."""
    return max(trusted, depth_for_coverage(matches, speech, segments, LIKELY_COVERAGE))


def chance_spread(vectors: Rows, frames: Rows, segments: Segments) -> float:
    """The standard deviation of the likeness of segments paired at random. Narrow frames or vectors widen it."""
    first = spread_sample(len(vectors), CHANCE_PAIRS, vectors.device)
    second = first[torch.randperm(len(first), generator=torch.Generator().manual_seed(0)).to(first.device)]
    similarity = (vectors[first].float() * vectors[second].float()).sum(dim=1)
    agreement = frame_agreement(*(sampled_frames(frames, segments[side]) for side in (first, second)))
    return float((similarity + FRAMES_WEIGHT * agreement).std(correction=0))


def with_verdict(
    corpus: Corpus, matches: Matches, trusted: int, speech: Speech, segments: Segments, features: Features
) -> Corpus:
    """The corpus, with a note of what would help if little of its speech is in a trusted pair."""
    if depth_for_coverage(matches[: trusted + 1], speech, segments, LITTLE) < min(trusted + 1, len(matches)):
        return corpus
    remedy = "More speech from each speaker would help"
    if isinstance(features, Plp):
        remedy += ", and so would features=whisper, which matches different speakers far better than PLP"
    corpus = replace(corpus, notes=(*corpus.notes, f"Under {LITTLE:.0%} of the speech is in a trusted pair. {remedy}"))
    return corpus if trusted else corpus.warning_of(["nothing in this speech repeats clearly enough to be trusted"])
