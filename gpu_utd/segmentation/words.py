"""The steps of full segmentation, in order."""

from dataclasses import replace

import torch
from torch import Tensor

from gpu_utd.embedding.choice import make_embedder
from gpu_utd.embedding.embedder import embed_all
from gpu_utd.records import Classes
from gpu_utd.search.choice import all_neighbours, choose_search
from gpu_utd.segmentation.branching import CONTEXTS, branching
from gpu_utd.segmentation.clustering import chance_similarity, cluster_words
from gpu_utd.segmentation.cues import cut_evidence
from gpu_utd.segmentation.frequency import COMPONENTS, familiarity
from gpu_utd.segmentation.lattice import best_cover, candidate_words, word_scores
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Auto, Default, Grid, Settings
from gpu_utd.tensors import Neighbours, Segments, Speech, fragments_of

REGRET = 2.0  # candidates whose best chain falls short by more than this are not worth embedding
FAMILIARITY_WEIGHT = 0.8


def find_words(
    speech: Speech,
    ids: tuple[str, ...],
    settings: Settings = Settings(),
    segments: Segments | None = None,
    neighbours: Neighbours | None = None,
) -> Classes:
    """Every stretch cut into words with no gap or overlap, in order of time, each labelled with its term.

    A run's `segments` and `neighbours` save a search where they come from the default grid.
    """
    found = _words(replace(speech, frames=speech.frames[:]), settings, segments, neighbours)
    words = Segments(**{name: column for name, column in found.items() if name != "term"})
    return Classes(fragments_of(words, speech.stretches, ids), found["term"].cpu().numpy())


def _words(
    speech: Speech, settings: Settings, segments: Segments | None, neighbours: Neighbours | None
) -> dict[str, Tensor]:
    if not settings.method.distinct:  # its embeddings are not whitened, and its neighbours mostly overlap
        settings, neighbours = Settings(), None
    if segments is None or neighbours is None or settings.segments != Grid():
        segments = grid_segments(speech.stretches, Grid(min_length=min(CONTEXTS), max_length=max(CONTEXTS)))
        neighbours = _search(_embed(speech, segments, segments, settings), segments) if len(segments) else None
    parting = (
        torch.zeros_like(speech.envelope) if neighbours is None else branching(speech.frames, segments, neighbours)
    )
    evidence = cut_evidence(speech, parting)
    candidates = candidate_words(evidence, speech.stretches)
    words = choose_words(speech, candidates, word_scores(candidates, evidence, speech.stretches), settings)
    vectors = _embed(speech, words, candidates, settings)  # a small corpus has too few words to whiten with
    return {**vars(words), "term": cluster_words(_search(vectors, words), chance_similarity(vectors))}


def choose_words(speech: Speech, candidates: Segments, scores: Tensor, settings: Settings) -> Segments:
    """Choose by the scores (N,), and then again, preferring candidates like the words of the first choice."""
    chosen, regret = best_cover(candidates, scores)
    near = regret <= REGRET
    vectors = _embed(speech, candidates[near], candidates, replace(settings, method=Default(components=COMPONENTS)))
    scores = scores[near] + FAMILIARITY_WEIGHT * familiarity(vectors, candidates[near], chosen[near])
    return candidates[near][best_cover(candidates[near], scores)[0]]


def _embed(speech: Speech, spans: Segments, fitted_on: Segments, settings: Settings) -> Tensor:
    return embed_all(make_embedder(speech, fitted_on, settings), speech.frames, spans, torch.half)


def _search(vectors: Tensor, spans: Segments) -> Neighbours:
    return all_neighbours(vectors, spans, choose_search(Auto(), Default(), len(spans), vectors.device), Default.k)
