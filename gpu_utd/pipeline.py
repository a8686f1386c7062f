"""The stages, each declared once with what it reads. Their order, cache keys, tasks and memory follow from that."""

from dataclasses import replace
from typing import Any

import torch

from gpu_utd.corpus.decoding import as_decoded
from gpu_utd.corpus.duplicates import find_duplicates, without_duplicates
from gpu_utd.embedding import choice as embedding
from gpu_utd.evaluation import score_run
from gpu_utd.evaluation.embedding import score_embedding
from gpu_utd.features import speech as features
from gpu_utd.ingest import ingest, reopened
from gpu_utd.launch import choose_kernels, current_choice
from gpu_utd.lexicon import terms as lexicon
from gpu_utd.lexicon.glosses import find_glosses
from gpu_utd.lexicon.known import known_words, with_unplaced
from gpu_utd.lexicon.words import draft_lexicon
from gpu_utd.output.plots import draw_plots
from gpu_utd.output.summary import delta_summary
from gpu_utd.records import Classes, Corpus, Gold, Pairs, Review, Terms
from gpu_utd.rescoring.rules import choose_rescoring, rescore, stop_words_of
from gpu_utd.rescoring.translations import translated_utterances
from gpu_utd.runtime.budget import budget_of
from gpu_utd.runtime.cache import Cache
from gpu_utd.runtime.device import choose_device
from gpu_utd.runtime.executors import Workers
from gpu_utd.runtime.graph import Graph, stage
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.runtime.runner import Runner
from gpu_utd.search import choice as searching
from gpu_utd.segments import choice as segmenting
from gpu_utd.selection import paper, ranking, trust
from gpu_utd.selection.suppression import best_first
from gpu_utd.settings import Default, Paper, Settings
from gpu_utd.steps import Sizes
from gpu_utd.tensors import Segments, Speech, Stretches, in_seconds

QUERIED = ("layout", "batches")  # the stages that a query starts from


def _stretches_if(across_speakers: bool, speech: Speech) -> Stretches | None:
    return speech.stretches if across_speakers else None


def _ids(corpus: Corpus) -> tuple[str, ...]:
    return tuple(each.id for each in corpus.recordings)


def _scores(
    gold: Gold | None, pairs: Pairs, trusted: int, terms: Terms, words: Classes | None, of_embedding: dict | None
) -> dict | None:
    more = {"embedding": of_embedding} if of_embedding else {}
    return score_run(gold, pairs, trusted, terms, words) | more if gold else None


def _with_delta(corpus: Corpus, pairs: int, segments: Segments, method: Paper) -> Corpus:
    """What δ did is a warning where it left next to nothing."""
    line = delta_summary(method.delta, min(method.k, len(segments)), len(segments), pairs)
    if pairs < len(segments) / 200:
        return corpus.warning_of([f"{line}; raise method.delta for more"])
    return replace(corpus, notes=(*corpus.notes, line))


def _plots(metrics: dict | None, trusted: int) -> dict[str, bytes]:
    return draw_plots(metrics["pairs"]["curve"], trusted) if metrics else {}


class Pipeline(Graph):
    """Its inputs are `listed` (the corpus), `gold`, `review`, `settings`, `sizes` and `device`."""

    sizes = Sizes()

    # fmt: off
    rule = stage("corpus", choose_rescoring, "settings.rescoring settings.method.rescoring", by_value=True)
    stop_words = stage("corpus", stop_words_of, "rule", by_value=True)

    trained_pca = stage("features", embedding.trained_pca, "settings.embedding settings.features", by_value=True)
    ingested = stage("features", ingest, "listed settings trained_pca sizes runner footprint", by_value=True,
                     needs=features.footprint)
    batches = stage("features", tuple, "ingested.order", kept=True)
    decoded = stage("features", as_decoded, "listed ingested.raw.outcomes")
    duplicates = stage("features", find_duplicates, "decoded ingested.raw.fingerprints listed", kept=True,
                       by_value=True)
    corpus = stage("features", without_duplicates, "decoded duplicates", by_value=True)
    layout = stage("features", features.lay_out_speech,
                   "ingested.raw ingested.pca decoded corpus settings.method.cmvn", kept=True, by_value=True)
    frames = stage("features", features.normalised_frames, "ingested.raw layout sizes", kept=True,
                   transient=lambda _: True)
    speech = stage("features", features.speech_in, "frames layout")
    ids = stage("features", _ids, "corpus", by_value=True)

    segments = stage("embedding", segmenting.cut_segments, "speech settings.segments", needs=segmenting.footprint)
    encoders = stage("embedding", embedding.make_encoders,
                     "speech segments settings.embedding settings.features settings.method.rows", stamp=embedding.stamp)
    whitenings = stage("embedding", embedding.fit_whitenings, "encoders speech segments settings.method.components",
                       kept=True, by_value=True)
    embedder = stage("embedding", embedding.embedder_of, "encoders whitenings")
    search = stage("embedding", searching.search_for, "settings segments device", by_value=True)
    precision = stage("embedding", embedding.precision, "settings.method.components search device", by_value=True)
    vectors = stage("embedding", embedding.embedded, "embedder speech.frames segments precision sizes", kept=True,
                    transient=embedding.is_quick, needs=embedding.footprint)

    among = stage("search", _stretches_if, "settings.method.across_speakers speech")
    neighbours = stage("search", searching.neighbour_search, "vectors segments search settings.method.k "
                       "settings.method.distinct among sizes runner.limits.key_bytes", kept=True,
                       needs=searching.footprint)

    survivors = stage("selection", ranking.surviving_pairs, "neighbours speech segments sizes", kept=True,
                      needs=ranking.footprint)
    matches = stage("selection", best_first, "survivors")
    trusted = stage("selection", trust.trusted_pairs, "matches vectors speech segments", kept=True)
    likely = stage("rescoring", trust.likely_pairs, "matches trusted speech segments")
    rescored = stage("rescoring", rescore, "matches likely speech segments corpus.recordings rule stop_words")

    draft = stage("lexicon", draft_lexicon, "speech rescored.matches segments settings.lexicon", kept=True,
                  needs=lexicon.footprint)
    known = stage("lexicon", known_words, "review.facts ids speech.stretches", by_value=True)
    utterances = stage("lexicon", translated_utterances, "corpus.recordings stop_words")
    listing = stage("lexicon", lexicon.find_words, "speech draft known ids utterances", kept=True)
    terms = stage("lexicon", lexicon.terms_in, "listing speech corpus.recordings")
    glosses = stage("lexicon", find_glosses, "terms utterances")
    words = stage("lexicon", lexicon.words_in, "listing speech ids settings.segment")

    shown = stage("selection", ranking.to_coverage, "rescored.matches trusted speech segments settings.method.coverage")
    pairs = stage("selection", in_seconds, "shown segments speech.stretches ids")
    judged = stage("selection", trust.with_verdict, "corpus matches trusted speech segments settings.features")
    reported = stage("lexicon", with_unplaced, "judged known")
    embedding_scores = stage("evaluation", score_embedding, "gold embedder speech ids")
    metrics = stage("evaluation", _scores, "gold pairs trusted terms words embedding_scores", by_value=True)
    plots = stage("output", _plots, "metrics trusted", kept=True)
    # fmt: on


class PaperPipeline(Pipeline):
    """Thual et al. 2018. `settings.Paper` has its choices for the stages before these."""

    # fmt: off
    survivors = stage("selection", paper.select_by_recording, "neighbours segments settings.method", kept=True,
                      needs=paper.footprint)
    trusted = stage("selection", len, "matches")
    likely = stage("rescoring", len, "matches")
    shown = stage("selection", lambda matches: matches, "rescored.matches")
    judged = stage("selection", _with_delta, "corpus trusted segments settings.method")
    # fmt: on


class ReopenedPipeline(Pipeline):
    """A finished run, from the cache alone. It starts from the `QUERIED` stages, and reads no recording."""

    ingested = stage("features", reopened, "batches runner", by_value=True)  # type: ignore[assignment]


PIPELINES = {Default: Pipeline, Paper: PaperPipeline}


def checked_device(settings: Settings) -> torch.device:
    """The device to run on, once the search and the embedding are known to work there."""
    device = choose_device(settings.device)
    searching.check_search(settings, device)
    embedding.check_embedding(settings)
    return device


def pipeline_for(
    settings: Settings,
    device: torch.device,
    watch: Stopwatch | None = None,
    cache: Cache | None = None,
    workers: Workers | None = None,
    kind: type[Pipeline] | None = None,
    **given: Any,
) -> Pipeline:
    """`given` has the corpus as `listed`, or any later stage to start from, such as `speech`."""
    kernels = current_choice() or choose_kernels(settings.kernels, device)
    kind = kind or PIPELINES[type(settings.method)]
    runner = Runner(device, kernels, budget_of(settings, device, cache), cache, workers)
    inputs = {"settings": settings, "sizes": kind.sizes, "device": device}
    return kind(runner, watch or Stopwatch(), **inputs | {"gold": None, "review": Review()} | given)


def read_speech(corpus: Corpus, settings: Settings, device: torch.device) -> tuple[Corpus, Speech]:
    """The recordings that could be read, with their speech, and its normalised frames."""
    pipeline = pipeline_for(settings, device, listed=corpus)
    return pipeline.corpus, pipeline.speech


def match_speech(speech: Speech, settings: Settings, watch: Stopwatch | None = None) -> Pipeline:
    """From normalised frames to ranked `matches` and the number `trusted`, on the frames' device."""
    pipeline = pipeline_for(settings, speech.frames.device, watch, speech=speech)
    pipeline.value("trusted")
    return pipeline
