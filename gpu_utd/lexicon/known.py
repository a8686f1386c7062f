"""The words that a review knows, and their other occurrences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import pad

from gpu_utd.errors import listed
from gpu_utd.lexicon.clustering import nearest, totals
from gpu_utd.lexicon.lattice import holding, shared
from gpu_utd.lexicon.vectors import WordSpace, word_vectors
from gpu_utd.lexicon.words import FIRST_GUESS, Cut
from gpu_utd.records import Corpus, Fact, packed, uncontradicted
from gpu_utd.tensors import FRAME_RATE, Spans, Speech, Stretches, spread_sample

LIES_ON = 0.3  # of their union, that a word has in common with a rejection that is about it
UNHEARD_WEIGHT = 0.3  # in a template, of an occurrence that only took its term's name
FACTS = 8  # nearest to a word, among which its known word's examples and rejections are looked for
ROUNDS = 3
HUB_SAMPLE, HUB_RANKS = 2_048, slice(5, 20)  # words, and those among them whose likeness is a known word's hubness
# The log odds that a word is the known word nearest to it, from its own signs and then from `_word_signs`.
ODDS = (4.59, -2.4, 4.75, 2.82, -3.46, 0.17, -3.0, 1.05, 1.85, -1.46, -0.96, -1.5, -3.99, -2.8)


@dataclass(frozen=True)
class Marks(Spans):
    """Spans in order of start, each about a known word or, with -1, about none."""

    word: Tensor


@dataclass(frozen=True)
class Known:
    examples: Marks  # apart from each other, and at least one for each word
    unheard: Marks
    rejections: Marks
    unplaced: tuple[str, ...]  # words that were heard, but have no example left

    def __len__(self) -> int:
        return int(self.examples.word.max()) + 1 if len(self.examples) else 0


def known_words(facts: Sequence[Fact], ids: Sequence[str], stretches: Stretches) -> Known:
    """Facts in frames, each cut to the stretch that holds most of it. Those that lie on no speech are left out.

    Of examples that overlap by a third or more the earlier stays, and otherwise the later one begins after it.
    """
    facts, recordings = uncontradicted(facts), set(ids)
    rows = sorted(_in_frames(facts, ids, stretches.to("cpu")), key=lambda row: row[:2])
    examples: list[tuple[int, int, Fact]] = []
    for start, end, fact in rows:
        free = max(start, examples[-1][1] if examples else 0)
        if fact.verdict and fact.heard and fact.transcription and 3 * (end - free) > 2 * (end - start):
            examples.append((free, end, fact))
    number = {name: at for at, name in enumerate(sorted({fact.transcription for *_, fact in examples}))}

    def marks(chosen: list[tuple[int, int, Fact]]) -> Marks:
        table = [(start, end, number.get(fact.transcription, -1)) for start, end, fact in chosen]
        return Marks(*torch.tensor(table, dtype=torch.long).view(-1, 3).T.contiguous()).to(stretches.start.device)

    unheard = [row for row in rows if row[2].verdict and not row[2].heard and row[2].transcription in number]
    rejected = [
        row for row in rows if not row[2].verdict and (row[2].transcription in number or not row[2].transcription)
    ]
    wanted = {fact.transcription for fact in facts if fact.verdict and fact.heard and fact.file in recordings}
    return Known(marks(examples), marks(unheard), marks(rejected), tuple(sorted(wanted - {"", *number})))


def with_unplaced(corpus: Corpus, known: Known) -> Corpus:
    """The corpus, with a warning of the known words that could not be looked for."""
    why = "since their examples lie outside the speech or on another word's"
    return corpus.warning_of([f"did not look for {listed(known.unplaced)}, {why}"] if known.unplaced else [])


def templates_of(known: Known, speech: Speech, space: WordSpace) -> Tensor:
    """How each known word sounds, as the sum of its examples' vectors, and after that their weight: (K, C + 1)."""
    examples, unheard = (
        totals(marks.word, pad(word_vectors(speech, marks, space), (0, 1), value=1), len(known))
        for marks in (known.examples, known.unheard)
    )
    return examples + UNHEARD_WEIGHT * unheard


def directions(templates: Tensor) -> Tensor:
    """What a word's vector is multiplied by: (K, C). The mean of many is shorter than one, and more to be trusted."""
    means = templates[:, :-1] / templates[:, -1:]
    return means / means.norm(dim=1, keepdim=True).clamp(min=1e-6).sqrt()


def recognise(known: Known, templates: Tensor, cut: Cut, label: Tensor, rejected: Tensor) -> tuple[Tensor, Tensor]:
    """The known word nearest to each word of the cut, and the log odds that it is that word: (N,) each.

    `label` is their clusters, and `rejected` the vectors of the rejections. The odds are infinite for an example, and
    minus that for a word that was rejected as this one. Likely hits join their templates for the next round.
    """
    examples, rejections, words = known.examples, known.rejections, cut.words
    own, under, learned = holding(examples, words), holding(rejections, words), templates
    company = (totals(label, cut.vectors) / label.bincount()[:, None])[label]
    similarity, fact = nearest(cut.vectors, torch.cat([cut.vectors[own], rejected]), FACTS)
    about = torch.cat([examples.word, rejections.word])[fact]
    for _ in range(ROUNDS):
        axes = directions(learned)
        likeness, word = nearest(cut.vectors, axes, 2)
        word, together = word[:, 0], vecdot(company, axes[word[:, 0]])
        near = similarity.clamp(min=0) * (about == word[:, None])
        for_it, against = ((near * side).amax(dim=1) for side in (fact < len(examples), fact >= len(examples)))
        own_signs = *likeness.clamp(min=0).T, together, for_it, (against - for_it).relu(), cut.edge_odds
        signs = torch.cat([torch.stack(own_signs, dim=1), _word_signs(known, axes, cut.vectors)[word]], dim=1)
        odds = signs @ signs.new_tensor(ODDS)
        odds[under[(shared(rejections, words[under]) >= LIES_ON) & (word[under] == rejections.word)]] = -torch.inf
        weight = odds.sigmoid().square().index_fill_(0, own, 0)
        learned = templates + totals(word, weight[:, None] * pad(cut.vectors, (0, 1), value=1), len(known))
    return word.index_put_((own,), examples.word), odds.index_fill_(0, own, torch.inf)


def _word_signs(known: Known, axes: Tensor, vectors: Tensor) -> Tensor:
    """What tells how far each known word's matches can be believed: (K, signs)."""
    examples, rejections = known.examples, known.rejections
    count, refused = ((each.word + 1).bincount(minlength=len(known) + 1)[1:] for each in (examples, rejections))
    length = totals(examples.word, (examples.length / FIRST_GUESS).log()[:, None])[:, 0] / count
    sample = vectors[spread_sample(len(vectors), HUB_SAMPLE, vectors.device)]
    hubness = nearest(axes, sample, HUB_RANKS.stop)[0][:, HUB_RANKS].clamp(min=0).mean(dim=1)
    signs = torch.ones_like(length), count.log(), 1 / count, refused / (count + refused), length, hubness
    agreement = axes.norm(dim=1)
    return torch.stack([*signs, agreement, agreement.mean().expand_as(length)], dim=1)


def in_no_term(known: Known, words: Spans) -> Tensor:
    """Whether each of the words, which cover the speech, lies on or in a rejection that names no word."""
    marks = known.rejections[known.rejections.word < 0]
    if not len(marks):
        return torch.zeros_like(words.start, dtype=torch.bool)
    middle, mark = (words.start + words.end) // 2, holding(words, marks)
    return (marks.start[mark] <= middle) & (middle < marks.end.cummax(0).values[mark])


def _in_frames(facts: Sequence[Fact], ids: Sequence[str], stretches: Stretches) -> list[tuple[int, int, Fact]]:
    number = {name: at for at, name in enumerate(ids)}
    onset, start, length = stretches.onset.numpy(), stretches.start.numpy(), stretches.length.numpy()
    begins, found = packed(stretches.recording.numpy(), onset), []
    order = begins.argsort(kind="stable")
    begins = begins[order]
    for fact in facts:
        if fact.file in number:
            low, high = (round(min(max(time, 0) * FRAME_RATE, 2**31 - 1)) for time in (fact.onset, fact.offset))
            near = order[slice(*begins.searchsorted([packed(number[fact.file], 0), packed(number[fact.file], high)]))]
            first, last = np.maximum(onset[near], low), np.minimum(onset[near] + length[near], high)
            if len(near) and (last - first)[best := (last - first).argmax()] > 0:
                shift = start[near[best]] - onset[near[best]]
                found.append((int(first[best] + shift), int(last[best] + shift), fact))
    return found
