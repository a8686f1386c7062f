"""The stages, in order."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from gpu_utd.budget.plan import budget_of
from gpu_utd.budget.size import size_of
from gpu_utd.corpus import Source, gold_of, read_corpus
from gpu_utd.corpus.hearing import as_heard, without_copies
from gpu_utd.embedding.choice import check_embedding, embedding_stamp, make_embedder, trained_pca
from gpu_utd.embedding.embedder import Embedder
from gpu_utd.embedding.vectors import embed_shards
from gpu_utd.evaluation import check_ids, score_run
from gpu_utd.features.batching import listing
from gpu_utd.features.cmvn import Rule, per_recording, per_speaker
from gpu_utd.features.raw import outcomes_in, raw_shards
from gpu_utd.features.speech import Voiced, normalised_speech
from gpu_utd.launch import choose_kernels, using_kernels
from gpu_utd.lexicon.glosses import find_glosses
from gpu_utd.lexicon.terms import find_terms
from gpu_utd.output.report import taped
from gpu_utd.records import Corpus, Run
from gpu_utd.rescoring.rules import choose_rescoring, rescore, stop_words_of
from gpu_utd.runtime.device import choose_device, describe
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.search.choice import all_neighbours, check_search, choose_search
from gpu_utd.search.speakers import across_speakers
from gpu_utd.segmentation.words import find_words
from gpu_utd.segments.choice import cut_segments
from gpu_utd.selection.paper import select_by_recording
from gpu_utd.selection.ranking import candidates_per_segment, depth_for_coverage, rank_pairs, trusted_pairs
from gpu_utd.settings import Exact, Paper, Search, Settings, Syllables, choice_name
from gpu_utd.shards.store import Store
from gpu_utd.tensors import Matches, Neighbours, Segments, Speech, in_seconds


@dataclass(frozen=True)
class Reading:
    """The recordings that could be read, and their speech."""

    corpus: Corpus
    voiced: Voiced
    tapes: list[Path]  # of their sound, for the report
    store: Store  # for what is made from this speech


@dataclass(frozen=True)
class Embedded:
    segments: Segments
    embedder: Embedder
    vectors: Tensor
    store: Store


@dataclass(frozen=True)
class Matching:
    """Ranked pairs of segments, and what was worked out on the way to them."""

    segments: Segments
    vectors: Tensor
    search: Search
    neighbours: Neighbours | None  # None for the paper's method, whose neighbours mostly overlap their segment
    matches: Matches
    trusted: int
    store: Store = Store()


def checked_device(settings: Settings) -> torch.device:
    """The device to run on, once the search and the embedding are known to work there."""
    device = choose_device(settings.device)
    check_search(settings, device)
    check_embedding(settings)
    return device


@torch.no_grad()
def run_stages(source: Source, settings: Settings, store: Store, watch: Stopwatch) -> tuple[Run, Reading]:
    rule = choose_rescoring(settings.rescoring, settings.method)
    with using_kernels(settings.kernels, store.device) as kernels:
        with watch.stage("corpus"):
            corpus, gold = read_corpus(source), gold_of(source)
            warnings = list(check_ids(gold, [each.id for each in corpus.recordings], "the corpus") if gold else ())
        with watch.stage("features"):
            reading = read_features(corpus, settings, store)
        recordings, speech = reading.corpus.recordings, reading.voiced.speech
        found = match_speech(speech, settings, watch, reading.store)
        ids, segments, trusted, words = tuple(each.id for each in recordings), found.segments, found.trusted, None
        with watch.stage("rescoring"):
            rescored = rescore(found.matches, trusted, speech, segments, recordings, rule)
            matches = rescored.matches
            warnings += rescored.warnings
        with watch.stage("lexicon"):
            given = matches, trusted, found.vectors, segments, speech.stretches, recordings, settings.lexicon
            terms = find_terms(*given, frames=speech.frames, neighbours=found.neighbours, store=found.store)
            glosses = find_glosses(terms, recordings, stop_words_of(rule))
        if settings.segment:
            with watch.stage("words"):
                words = find_words(speech, ids, settings, segments, found.neighbours, found.store)
    found.store.maps.clear()
    with watch.stage("selection"):
        if not isinstance(settings.method, Paper):
            matches = matches[: max(trusted, depth_for_coverage(matches, speech, segments, settings.method.coverage))]
        pairs = in_seconds(matches, segments, speech.stretches, ids)
    if not trusted:
        warnings.append("nothing in this speech repeats clearly enough to be trusted")
    with watch.stage("evaluation"):
        metrics = score_run(gold, pairs, trusted, terms, words) if gold else None
    ran = {
        "hardware": store.workers.description if store.workers else describe(store.device),
        "search": choice_name(found.search),
        "rescoring": choice_name(rescored.ran),
        **kernels,
    }
    corpus, device_name = reading.corpus.warning_of(warnings), str(store.device)
    return Run(corpus, pairs, trusted, terms, glosses, words, metrics, device_name, ran, watch.seconds), reading


def read_speech(corpus: Corpus, settings: Settings, device: torch.device) -> tuple[Corpus, Speech]:
    """The recordings that could be read, with their speech, and its normalised frames."""
    reading = read_features(corpus, settings, Store(device=device))
    return reading.corpus, reading.voiced.speech


def read_features(corpus: Corpus, settings: Settings, store: Store) -> Reading:
    """A corpus that cannot fit is refused before it is decoded, or at the latest once its speech is known."""
    members, budget, device = listing(corpus.recordings, settings.features), budget_of(settings, store), store.device
    store = budget.for_features(members, store).given(device.type)
    raw, pca = raw_shards(members, settings.features, trained_pca(settings), taped, store)
    heard = as_heard(corpus, outcomes_in(raw))
    seconds = [each.seconds or 0.0 for each in heard.recordings]
    store = budget.for_size(size_of(heard.recordings, seconds, settings.segments), store)
    about = [(each.id, each.speaker, bool(each.translations)) for each in heard.recordings]
    store = store.given(raw.names, about, normalisation_of(settings).__name__)
    voiced = normalised_speech(corpus, heard, raw, pca, normalisation_of(settings), store)
    return Reading(without_copies(heard, voiced.copies), voiced, raw.side_folders, store)


def normalisation_of(settings: Settings) -> Rule:
    return per_speaker if isinstance(settings.method, Paper) else per_recording


def embed_speech(speech: Speech, settings: Settings, store: Store) -> Embedded:
    segments = cut_segments(speech, settings.segments)
    store = store.given(settings.segments, embedding_stamp(settings)) if store.folder else store
    embedder = make_embedder(speech, segments, settings, store)
    # Our search multiplies in half precision on a card, where a float32 copy would only take room.
    full = isinstance(settings.method, Paper) and not (speech.frames.is_cuda and settings.search == Exact())
    return Embedded(
        segments, embedder, *embed_shards(embedder, speech.frames, segments, torch.float if full else torch.half, store)
    )


def match_speech(speech: Speech, settings: Settings, watch: Stopwatch, store: Store = Store()) -> Matching:
    """From normalised frames to ranked pairs, on the frames' device."""
    method, device = settings.method, speech.frames.device
    with watch.stage("embedding"):
        embedded = embed_speech(speech, settings, store)
    segments, vectors = embedded.segments, embedded.vectors
    search = choose_search(settings.search, method, len(segments), device, isinstance(settings.segments, Syllables))
    store = embedded.store.given(choose_kernels(settings.kernels, device))
    with watch.stage("search"):
        if not isinstance(method, Paper) and method.across_speakers:
            neighbours = across_speakers(vectors, segments, speech.stretches, search, method.k, store)
        else:
            neighbours = all_neighbours(vectors, segments, search, method.k, not isinstance(method, Paper), store)
    store = store.given(neighbours.index)
    with watch.stage("selection"):
        if isinstance(method, Paper):
            chosen = store.given(method).once("pairs", lambda: vars(select_by_recording(neighbours, segments, method)))
            return Matching(segments, vectors, search, None, Matches(**chosen), len(chosen["score"]), store)
        matches = rank_pairs(neighbours, speech, segments, candidates_per_segment(speech, segments), store)
        trusted = trusted_pairs(matches, vectors, neighbours, speech, segments, embedded.embedder.caution)
    return Matching(segments, vectors, search, neighbours, matches, trusted, store)
