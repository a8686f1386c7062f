"""Words to terms, with those first that are most worth naming."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.lexicon.clustering import average_linkage, nearest, totals
from gpu_utd.lexicon.words import Cut, Draft, cut_again
from gpu_utd.records import Classes, Fragments, Recording, Terms
from gpu_utd.settings import Settings
from gpu_utd.steps import Extent, Footprint
from gpu_utd.tensors import Segments, Speech, fragments_of

SHORTEST = 10  # frames in an occurrence
MISTAKE = 15  # frames of rightly named speech that a wrong occurrence is as bad as
ALIKE = 5
# The log odds that an occurrence is its term's word, from each of `_signs`.
ODDS = (-2.43, 0.19, 0.28, 0.99, 4.81, 7.5, 0.06, 0.28)


@dataclass(frozen=True)
class Listing:
    """Words in order of time. One that is in no term has a number of its own, after those of the terms."""

    words: Segments
    term: Tensor
    score: Tensor  # the probability that a word is its term's word
    alike: Tensor  # (terms, ALIKE)


def find_words(speech: Speech, draft: Draft) -> Listing:
    cut = cut_again(speech, draft, draft.words[:0])
    label = average_linkage(cut.vectors, draft.least)
    return _listed(cut, label, (_signs(cut, label, speech) @ cut.vectors.new_tensor(ODDS)).sigmoid())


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
    likeness = ((sums[label] * cut.vectors).sum(dim=1) - 1) / (size - 1).clamp(min=1)
    rivals, rows = (sizes > 1).nonzero()[:, 0], (size > 1).nonzero()[:, 0]
    margin = torch.zeros_like(likeness)
    if len(rivals):
        similarity, index = nearest(cut.vectors[rows], sums[rivals] / sizes[rivals, None], 2)
        margin[rows] = likeness[rows] - similarity.masked_fill(rivals[index] == label[rows, None], 0).amax(dim=1)
    edges = (0.01 + 0.98 * cut.certainty).logit()
    usual = (totals(label, torch.stack([edges, margin, likeness], dim=1)) / sizes[:, None])[label].T
    opens = cut.words.start == speech.stretches.start[cut.words.stretch]
    return torch.stack(
        [torch.ones_like(size), edges, usual[0], margin, usual[1], likeness - usual[2], size.log().square(), opens],
        dim=1,
    )


def _listed(cut: Cut, label: Tensor, probability: Tensor) -> Listing:
    """Keep the occurrences that are worth more than they risk, and order the terms by what naming them is worth."""
    worth = probability * cut.words.length - (1 - probability) * MISTAKE
    kept = (worth > 0) & (cut.words.length >= SHORTEST)
    count, total = totals(label, torch.stack([kept, worth * kept], dim=1)).T
    order = total.masked_fill(count < 2, -1).argsort(descending=True, stable=True)
    kept &= count[label] > 1
    terms = int((count > 1).sum())
    term = torch.where(kept, order.argsort()[label], terms + (~kept).cumsum(0) - 1)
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


def footprint(extent: Extent, settings: Settings, _: object) -> Footprint:
    return Footprint(resident=extent.frames * (70 + settings.segment * 900))
