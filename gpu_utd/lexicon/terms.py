"""Words to terms, with those first that are most worth naming."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.lexicon.clustering import average_linkage, nearest, paired, totals
from gpu_utd.lexicon.known import Known, directions, in_no_term, recognise, templates_of
from gpu_utd.lexicon.meanings import meanings
from gpu_utd.lexicon.vectors import word_vectors
from gpu_utd.lexicon.words import FIRST_GUESS, Cut, Draft, cut_again
from gpu_utd.records import Classes, Fragments, Recording, Terms
from gpu_utd.rescoring.translations import Utterances
from gpu_utd.steps import Extent, Footprint
from gpu_utd.tensors import Segments, Speech, fragments_of

SHORTEST = 10  # frames in an occurrence
MISTAKE = 12  # frames of rightly named speech that a wrong occurrence is as bad as
ALIKE = 5
RECOGNISED = 0.3  # the probability from which a word is taken for a known one
SUREST = 0.999  # so that a score of 1 marks the example of a known word
FAINT = 0.15  # of the mean amplitude of a recording's words
# The log odds that an occurrence is its term's word, from each of `_signs`.
ODDS = (-6.93, 0.15, 3.39, 4.54, -0.2, 0.51, 0.46, 0.14, 1.25, -0.14, 0.41, 3.53, -1.82)


@dataclass(frozen=True)
class Listing:
    """Words in order of time. One that is in no term has a number of its own, after those of the terms."""

    words: Segments
    term: Tensor
    score: Tensor  # the probability that a word is its term's word
    alike: Tensor  # (terms, ALIKE)


def find_words(speech: Speech, draft: Draft, known: Known, ids: tuple[str, ...], utterances: Utterances) -> Listing:
    """Each known word is one term, with its examples and all that is recognised as it. The rest are clusters."""
    templates = templates_of(known, speech, draft.space)
    cut = sounds = cut_again(speech, draft, known.examples, directions(templates))
    if len(utterances):
        meant = meanings(cut.vectors, utterances.holding(fragments_of(cut.words, speech.stretches, ids)), utterances)
        cut = replace(cut, vectors=torch.cat([cut.vectors, meant], dim=1))
    label, count = average_linkage(cut.vectors, draft.least), len(known)
    sure = torch.full_like(cut.edge_odds, -torch.inf)
    if count:
        word, sure = recognise(known, templates, sounds, label, word_vectors(speech, known.rejections, draft.space))
        label = torch.where(sure.sigmoid() > RECOGNISED, word, count + label).unique(return_inverse=True)[1]
    named = label < count
    probability = torch.where(named, sure, _signs(cut, label, speech) @ sure.new_tensor(ODDS)).sigmoid()
    example = sure.isposinf()
    probability = torch.where(example, 1, SUREST * probability)
    worth = probability * cut.words.length - (1 - probability) * MISTAKE
    kept = (named | (worth > 0)) & (cut.words.length >= SHORTEST)
    kept &= ~in_no_term(known, cut.words) & ~_is_faint(cut.words, speech)
    # Nothing is left to gain from an example, so it adds no worth.
    return _listed(sounds, label, probability, worth.clamp(min=0) * ~example, kept | example, count)


def terms_in(listing: Listing, speech: Speech, recordings: Sequence[Recording]) -> Terms:
    """The occurrences of the terms, in seconds."""
    order = listing.score.argsort(descending=True, stable=True)
    order = order[listing.term[order].argsort(stable=True)][: int((listing.term < len(listing.alike)).sum())]
    fragments = fragments_of(listing.words[order], speech.stretches, tuple(each.id for each in recordings))
    label, score, alike = (
        each.cpu().numpy() for each in (listing.term[order], listing.score[order].double(), listing.alike)
    )
    return Terms(fragments, label, speakers_of(fragments, recordings), score, alike)


def words_in(listing: Listing, speech: Speech, ids: tuple[str, ...], wanted: bool = True) -> Classes | None:
    """All the words, in seconds."""
    return Classes(fragments_of(listing.words, speech.stretches, ids), listing.term.cpu().numpy()) if wanted else None


def _signs(cut: Cut, label: Tensor, speech: Speech) -> Tensor:
    """What tells whether each word is the word of its cluster: (N, signs)."""
    sizes, sums = label.bincount(), totals(label, cut.vectors)
    size = sizes[label].float()
    with_all = paired(sums, label, cut.vectors, torch.arange(len(label), device=label.device))
    likeness = (with_all - cut.vectors.norm(dim=1).square()) / (size - 1).clamp(min=1)
    rivals, rows = (sizes > 1).nonzero()[:, 0], (size > 1).nonzero()[:, 0]
    margin = torch.zeros_like(likeness)
    if len(rivals):
        similarity, index = nearest(cut.vectors[rows], sums[rivals] / sizes[rivals, None], 2)
        margin[rows] = likeness[rows] - similarity.masked_fill(rivals[index] == label[rows, None], 0).amax(dim=1)
    edges, length, log_size = cut.edge_odds, (cut.words.length / FIRST_GUESS).log(), size.log()
    of_cluster = (totals(label, torch.stack([edges, margin, likeness], dim=1)) / sizes[:, None])[label]
    stretches = speech.stretches[cut.words.stretch]
    ends = cut.words.start == stretches.start, cut.words.end == stretches.end
    own = torch.ones_like(size), edges, margin, likeness, length, length.square(), *ends, log_size, log_size.square()
    return torch.cat([torch.stack(own, dim=1), of_cluster], dim=1)


def _is_faint(words: Segments, speech: Speech) -> Tensor:
    """Breaths recur as well as words do, and a detector of speech lets them in."""
    bounds = torch.stack([words.start, words.end], dim=1).flatten()
    loudness = torch.segment_reduce(speech.envelope, "sum", offsets=bounds)[::2]
    total, length = totals(words.recording, torch.stack([loudness, words.length], dim=1))[words.recording].T
    return loudness / words.length < FAINT * total / length


def _listed(cut: Cut, label: Tensor, probability: Tensor, worth: Tensor, kept: Tensor, known: int) -> Listing:
    """The clusters in order of the worth of their kept words. The first `known` are terms, and those that keep two."""
    count, total = totals(label, torch.stack([kept, worth * kept], dim=1)).T
    is_term = (count > 1) | (torch.arange(len(count), device=count.device) < known)
    rank = total.masked_fill(~is_term, -1).argsort(descending=True, stable=True).argsort()
    kept = kept & is_term[label]
    term = torch.where(kept, rank[label], is_term.sum() + (~kept).cumsum(0) - 1)
    return Listing(cut.words, term, probability, _alike(cut.vectors[kept], term[kept]))


def _alike(vectors: Tensor, term: Tensor) -> Tensor:
    """The terms nearest to each, the nearest first, filled with -1: (terms, ALIKE)."""
    if not len(term):
        return term.new_zeros(0, ALIKE)
    means = normalize(totals(term, vectors))
    index = nearest(means, means, ALIKE + 1)[1]
    itself = index == torch.arange(len(index), device=index.device)[:, None]
    return index.gather(1, itself.byte().argsort(dim=1, stable=True))[:, :ALIKE]


def speakers_of(fragments: Fragments, recordings: Sequence[Recording]) -> tuple[str | None, ...]:
    """The speaker of the turn that holds the middle of each fragment, or else of its recording."""
    onsets = [[turn.onset for turn in recording.speech or ()] for recording in recordings]

    def speaker(number: int, time: float) -> str | None:
        recording, turn = recordings[number], bisect(onsets[number], time) - 1
        return (recording.speech[turn].speaker if recording.speech and turn >= 0 else None) or recording.speaker

    return tuple(map(speaker, fragments.recording.tolist(), ((fragments.onset + fragments.offset) / 2).tolist()))


def footprint(extent: Extent, *_: object) -> Footprint:
    """The evidence for edges and the words' vectors, beside the ranking."""
    return Footprint(working=70 * extent.frames + 10 * extent.segments)
