"""How well an embedding tells gold words apart: same-different average precision, and query by example."""

import numpy as np
import torch
from numpy.typing import NDArray

from gpu_utd.embedding.embedder import Embedder, embed_all
from gpu_utd.evaluation.arrays import Mask, ratio
from gpu_utd.evaluation.words import plain, word_timeline
from gpu_utd.records import Gold, Integers, packed
from gpu_utd.tensors import FRAME_RATE, Spans, Speech, Stretches

SHORTEST, LONGEST = 20, 100  # frames; the same for every run, so that scores can be compared
MOST_TOKENS = 2000  # their 2 million pairs take a sixth of a second
SLACK = 2  # frames by which rounding may have left a word's edge outside its stretch


def score_embedding(gold: Gold | None, embedder: Embedder, speech: Speech, ids: tuple[str, ...]) -> dict | None:
    """The `embedding` of metrics.json, given gold words. `ids` are those of the recordings that stretches number."""
    if gold is None or gold.words is None:
        return None
    spans, word, speaker = word_tokens(gold, speech.stretches.to("cpu"), ids)
    vectors = embed_all(embedder, speech.frames, spans.to(speech.stretches.start.device))
    return discrimination((vectors @ vectors.T).cpu().numpy(), word, speaker)


def word_tokens(gold: Gold, stretches: Stretches, ids: tuple[str, ...]) -> tuple[Spans, Integers, Integers]:
    """A fixed sample of the gold words that lie inside a stretch: their frames, words and speakers."""
    words = word_timeline(gold, ids, plain)
    onset, offset = np.round(FRAME_RATE * np.stack([words.spans.onset, words.spans.offset])).astype(np.int64)
    places, place = (
        packed(stretches.recording.long(), stretches.onset).numpy(),
        packed(words.spans.recording, onset.clip(0)),
    )
    order = places.argsort(kind="stable")
    stretch = order[(np.searchsorted(places[order], place + SLACK, side="right") - 1).clip(0)]
    first, last = stretches.start.numpy()[stretch], stretches.end.numpy()[stretch]
    start = first + place - places[stretch]
    end = start + offset - onset
    inside = (start >= first - SLACK) & (end <= last + SLACK)
    rows = np.flatnonzero(inside & (end - start >= SHORTEST) & (end - start <= LONGEST))
    rows = rows[np.bincount(words.label[rows])[words.label[rows]] > 1]
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_TOKENS])
    spans = Spans(*(torch.from_numpy(edge.clip(first, last)[rows]) for edge in (start, end)))
    return spans, words.label[rows], stretches.speaker.numpy()[stretch[rows]]


def discrimination(similarity: NDArray, word: Integers, speaker: Integers) -> dict:
    """From the similarities (N, N) of tokens: one ranking of all pairs, and one of the others for each token."""
    same, other = word[:, None] == word, ~np.eye(len(word), dtype=bool)
    once = np.tri(len(word), k=-1, dtype=bool)
    across = once & (speaker[:, None] != speaker)
    queries = [_precision(row[rest], right[rest]) for row, right, rest in zip(similarity, same, other, strict=True)]
    found = [precision for precision in queries if precision is not None]
    return {
        "same_different": {
            "overall": _precision(similarity[once], same[once]),
            "across_speakers": _precision(similarity[across], same[across]),
        },
        "query_map": ratio(sum(found), len(found)),
        "tokens": len(word),
    }


def _precision(score: NDArray, right: Mask) -> float | None:
    """Average precision. Equal scores share the last of their ranks, so the order of the tokens has no say."""
    ranked, hits = np.sort(score), np.sort(score[right])
    above = [len(scores) - np.searchsorted(scores, hits) for scores in (hits, ranked)]
    return ratio(np.sum(above[0] / above[1]), len(hits))
