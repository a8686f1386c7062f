"""All the speech cut into words: first by the evidence for edges, and then again, knowing the words that recur."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpu_utd.lexicon.clustering import average_linkage, chance_deviation, nearest, totals
from gpu_utd.lexicon.edges import edge_evidence, taught
from gpu_utd.lexicon.lattice import best_chains, candidate_words, certainty, holding, possible_edges, word_scores
from gpu_utd.lexicon.vectors import WordSpace, fit_word_space, word_vectors
from gpu_utd.records import packed
from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.runtime.device import products
from gpu_utd.search.matching import masked_similarity
from gpu_utd.settings import Lexicon
from gpu_utd.steps import end_to_end
from gpu_utd.tensors import FRAME_RATE, Matches, Segments, Spans, Speech, rows_within, spread_sample

PAIRS_PER_SECOND = 8  # of speech, whose edges are followed
LATTICE_FRAMES = 2**18  # whose candidates are held together
CLOSE = 0.66  # the mean similarity that a likeness of 1 stands for,
DEVIATIONS = 3.3  # unless this many deviations of chance are more, as they are in narrow frames
MOST_SIMILARITY = 0.95
FIRST_GUESS, GUESS_WEIGHT = 30.0, 10  # frames in a word, and how many measured words that counts for
MEASURED_FRAMES = 2**17  # of the speech, in which a word's length is measured
SHORTEST_MEASURED = 12
MEASURED_WORDS = 6_000
PLACE = 32  # candidates in a row, which offer one match between them
NEXT_BEST = 4  # the rank of the match that the best is held against
STANDING_OUT = 30  # one candidate in this many
TEMPLATES = 1_024
MEASURED_SHARE = 0.85  # of their length, since the commonest words are short and never stand out
KNOWN, KNOWN_WEIGHT = 0.7, 18.0
BOUND = 0.6  # the share of two clusters' words that follow each other, if they are parts of one
LONGEST_JOINED = 2.5  # times the usual length
FEWEST = 2  # occurrences in a template
SOFTER, UNLIKELY = 0.7, 0.02  # a candidate is embedded if it is this likely under scores that are so much softer
FAMILIAR, FAMILIARITY_WEIGHT, FAMILIARITY_COST, FAMILIARITY_POWER = 0.82, 14.0, 0.7, 0.4


@dataclass(frozen=True)
class Cut:
    """Words that cover every stretch, in order."""

    words: Segments
    edge_odds: Tensor  # the log odds of a word with nearly these edges
    vectors: Tensor


@dataclass(frozen=True)
class Draft:
    """All that the lexicon learns before it reads a review."""

    evidence: Tensor  # (T,) for an edge before each frame
    usual: float  # frames in a word
    space: WordSpace
    least: float  # mean similarity of two clusters that are one term
    words: Segments
    vectors: Tensor
    label: Tensor


def draft_lexicon(speech: Speech, matches: Matches, segments: Segments, settings: Lexicon) -> Draft:
    """Cut by the evidence for edges, and cluster. The matches are pairs of the segments, best first."""
    best = matches[: PAIRS_PER_SECOND * int(speech.stretches.length.sum()) // FRAME_RATE]
    first, second = (Spans(segments.start[side], segments.end[side]) for side in (best.first, best.second))
    evidence = edge_evidence(speech, first, second)
    usual = settings.word_seconds * FRAME_RATE if settings.word_seconds else FIRST_GUESS
    words = _first_cut(speech, evidence, usual)
    space = fit_word_space(speech, words, first, second)
    if not settings.word_seconds:
        usual = usual_length(speech, evidence, space)
        words = _first_cut(speech, evidence, usual)
    vectors = word_vectors(speech, words, space)
    least = min(settings.likeness * max(CLOSE, DEVIATIONS * chance_deviation(vectors)), MOST_SIMILARITY)
    words, label = with_parts_joined(words, average_linkage(vectors, least), usual)
    del vectors
    return Draft(evidence, usual, space, least, words, word_vectors(speech, words, space).half(), label)


def with_parts_joined(words: Segments, label: Tensor, usual: float) -> tuple[Segments, Tensor]:
    """Words and their clusters, with those joined whose clusters seldom come without each other, as in fisher-man."""
    follows, sizes = (words.end[:-1] == words.start[1:]) & (label[:-1] != label[1:]), label.bincount()
    kinds = torch.where(follows, packed(label[:-1], label[1:]), -1)
    _, kind, count = kinds.unique(return_inverse=True, return_counts=True)
    bound = follows & (count[kind] >= (BOUND * (sizes[label[:-1]] * sizes[label[1:]]).sqrt()).clamp(min=FEWEST))
    bound &= words.end[1:] - words.start[:-1] <= LONGEST_JOINED * usual
    opens = pad(bound, (0, 1))
    opens = opens & ~opens.roll(1)
    label, kept = torch.where(opens, len(sizes) + pad(kind, (0, 1)), label), ~opens.roll(1)
    return replace(words[kept], end=words.end[~opens]), label[kept].unique(return_inverse=True)[1]


def usual_length(speech: Speech, evidence: Tensor, space: WordSpace) -> float:
    """The frames in a word: the geometric mean over the candidates whose best match stands out most from their next.

    A part of a word matches many things about as well, and a run of words matches nothing.
    """
    candidates, scores = next(_lattices(speech, evidence, FIRST_GUESS, frames=MEASURED_FRAMES))
    likely = best_chains(candidates, scores / 2)[1] > UNLIKELY
    spans = candidates[
        likely & (candidates.length >= SHORTEST_MEASURED) & (candidates.start < candidates.start[0] + MEASURED_FRAMES)
    ]
    if len(spans) < 2 * NEXT_BEST * PLACE:
        return FIRST_GUESS
    vectors, asked = word_vectors(speech, spans, space), spread_sample(len(spans), MEASURED_WORDS, evidence.device)

    def lead(rows: slice) -> Tensor:
        similarity = masked_similarity(vectors[asked[rows]], vectors, spans[asked[rows]], spans)
        best = similarity[:, : len(spans) // PLACE * PLACE].unflatten(1, (-1, PLACE)).amax(dim=2).topk(NEXT_BEST).values
        return best[:, 0] - best[:, -1].clamp(min=0) / 2

    order = fill_rows(vectors.new_empty(len(asked)), lead, 8 * len(spans)).argsort(descending=True, stable=True)
    lengths = spans.length[asked[order[: len(asked) // STANDING_OUT]]]
    total = float(lengths.log().sum()) + GUESS_WEIGHT * math.log(FIRST_GUESS)
    return MEASURED_SHARE * math.exp(total / (len(lengths) + GUESS_WEIGHT))


def cut_again(speech: Speech, draft: Draft, examples: Spans, known: Tensor) -> Cut:
    """Cut with a reward for candidates like the draft's terms, so that a term's occurrences agree on its edges.

    The examples of known words keep their own edges, and candidates like their templates (K, C) are rewarded too.
    """
    familiarity = _familiarity(draft)
    cost = FAMILIARITY_COST * float(familiarity(draft.words, draft.vectors.float()).mean())

    def cut(candidates: Segments, scores: Tensor) -> Cut:
        chosen, probability = best_chains(candidates, SOFTER * scores)
        likely = chosen | (probability > UNLIKELY)
        candidates = candidates[likely]
        vectors = word_vectors(speech, candidates, draft.space)
        scores = scores[likely] + familiarity(candidates, vectors) - cost
        chosen, probability = best_chains(candidates, scores)
        if len(known):  # these choose the words, but do not vouch for their own choice
            likeness = (nearest(vectors, known, 1)[0][:, 0] - KNOWN * draft.least).relu()
            chosen = best_chains(
                candidates, scores + KNOWN_WEIGHT * likeness * (candidates.length / draft.usual).sqrt()
            )[0]
        return Cut(candidates[chosen], certainty(candidates, chosen, probability).logit(0.01), vectors[chosen])

    evidence = taught(draft.evidence, speech, examples)
    return end_to_end([cut(*lattice) for lattice in _lattices(speech, evidence, draft.usual, examples)])


def _familiarity(draft: Draft) -> Callable[[Spans, Tensor], Tensor]:
    """The reward for spans with their vectors. The draft's word in that place is left out: it would confirm itself."""
    sizes = draft.label.bincount()
    time = torch.zeros_like(sizes).index_add_(0, draft.label, draft.words.length) * (sizes >= FEWEST)
    used = time.argsort(descending=True, stable=True)[: min(TEMPLATES, int(time.count_nonzero()))]
    if not len(used):
        return lambda _, vectors: torch.zeros_like(vectors[:, 0])
    means = totals(draft.label, draft.vectors.float())[used] / sizes[used, None]
    column = torch.full_like(sizes, -1).index_put_((used,), torch.arange(len(used), device=used.device))

    def reward(spans: Spans, vectors: Tensor) -> Tensor:
        under = holding(spans, draft.words)

        def best(rows: slice) -> Tensor:
            similarity, term = products(vectors[rows], means), draft.label[under[rows], None]
            own, size = column[term].clamp(min=0), sizes[term]
            itself = (vectors[rows] * draft.vectors[under[rows]]).sum(dim=1, keepdim=True)
            whole = similarity.gather(1, own)
            rest = torch.where(column[term] < 0, whole, (whole * size - itself) / (size - 1).clamp(min=1))
            return similarity.scatter_(1, own, rest).amax(dim=1)

        likeness = fill_rows(vectors.new_empty(len(vectors)), best, 4 * len(means) + 12 * means.shape[1] + 128)
        return (
            FAMILIARITY_WEIGHT
            * (likeness - FAMILIAR * draft.least).relu()
            * (spans.length / draft.usual) ** FAMILIARITY_POWER
        )

    return reward


def _first_cut(speech: Speech, evidence: Tensor, usual: float) -> Segments:
    return end_to_end([words[best_chains(words, scores)[0]] for words, scores in _lattices(speech, evidence, usual)])


def _lattices(
    speech: Speech, evidence: Tensor, usual: float, fixed: Spans | None = None, frames: int = LATTICE_FRAMES
) -> Iterator[tuple[Segments, Tensor]]:
    """The candidates and their scores, for some stretches at a time."""
    stretches, possible = speech.stretches, possible_edges(evidence)
    fixed = stretches[:0] if fixed is None else fixed
    counts = ((stretches.start - stretches.start[0]) // frames).unique_consecutive(return_counts=True)[1]
    for low, high in pairwise([0, *counts.cumsum(0).tolist()]):
        some = stretches[low:high]
        rows = slice(int(some.start[0]), int(some.end[-1]))
        words = candidate_words(possible[rows_within(possible, rows)], some, fixed[rows_within(fixed.start, rows)])
        yield replace(words, stretch=words.stretch + low), word_scores(words, evidence, some, usual)
