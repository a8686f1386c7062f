"""Our rescoring: a shared word counts by how rare it is, and by how well it goes with that part of each utterance."""

import numpy as np
from scipy.special import expit

from gpu_utd.records import Floats, Integers
from gpu_utd.rescoring.shared import shared_words, word_blocks
from gpu_utd.rescoring.utterances import Utterances

RAREST = 8  # shared words of a pair that are looked at
NEAR = 15  # frames between the middles of fragments in one place
FEWEST = 100  # pairs that the scale of the scores is measured on
HALF_VOTE = 0.6  # how far below the last trusted pair one with half a vote stands
PRIOR_VOTES = 0.3  # cast by the corpus as a whole, in each place
WIDESPREAD = 0.3  # the discount for a word with many votes all over the utterance
CONVINCING, STEEPNESS = 2.7, 1.4  # of the curve from evidence to bonus
FULL_BONUS = 5.75  # in standing: it takes a pair to a rank about 300 times better


def standing(score: Floats, trusted: int) -> Floats:
    """Falling scores on a scale of their own: 0 at the last trusted pair, and 1 more where e times fewer pairs lead."""
    last = min(max(trusted, FEWEST), len(score)) - 1
    unit = (score[last // 30] - score[last // 3]) / np.log(10)
    return (score - score[last]) / max(unit, 1e-6)


def with_agreement(
    sound: Floats, utterance: Integers, middle: Integers, utterances: Utterances, weight: float
) -> Floats:
    """The pairs' `standing` (P,) plus their bonus. `utterance` and `middle` (a frame) have a row per side: (2, P)."""
    vote = expit(np.maximum(sound + HALF_VOTE, -5))
    evidence = word_evidence(vote, utterance, middle, utterances)
    return sound + weight * FULL_BONUS * expit(STEEPNESS * (evidence - CONVINCING))


def word_evidence(vote: Floats, utterance: Integers, middle: Integers, utterances: Utterances) -> Floats:
    """For each pair, the evidence that both sides mean one of their shared words: (P,), -inf if they share none.

    Each pair votes for its shared words in both of its places. The evidence is the log of a word's share of a place's
    votes over its share of all utterances. A rare word elsewhere in the sentence gets few of the votes here.
    """
    shared = shared_words(utterances, utterance[0], utterance[1], RAREST)[1].tocsc()
    cast, evidence = votes_by_frame(middle, vote, NEAR), np.full(len(vote), -np.inf)
    for words in word_blocks(np.diff(shared.indptr)):
        entries = shared[:, words].tocoo()
        pair, word = entries.row, entries.col.astype(np.int64) + words.start
        chance, votes, frames = utterances.frequency[word] / len(utterances), vote[pair], middle[:, pair]
        here = votes_near(word * (len(cast) + NEAR) + frames, votes, NEAR)
        anywhere = votes_near(word * len(utterances) + utterance[:, pair], votes, 0)
        lift = (here + PRIOR_VOTES * chance) / (cast[frames] + PRIOR_VOTES) / chance
        np.maximum.at(evidence, pair, (np.log(lift) - WIDESPREAD * np.log(anywhere)).mean(axis=0))
    return evidence


def votes_by_frame(middle: Integers, vote: Floats, reach: int) -> Floats:
    """For every frame up to the last of `middle` (2, N), the sum of the votes (N,) cast within `reach` of it."""
    width = 2 * reach + 1
    total = np.zeros(int(middle.max()) + 1 + width)
    for side in middle:
        np.add.at(total[reach + 1 :], side, vote)
    np.cumsum(total, out=total)
    return total[width:] - total[:-width]


def votes_near(position: Integers, vote: Floats, reach: int) -> Floats:
    """For each of the positions (2, N), the sum of the votes (N,) cast within `reach` of it."""
    places, place = np.unique(position.ravel(), return_inverse=True)
    total = np.append(0, np.bincount(place, np.tile(vote, 2)).cumsum())
    low, high = (np.searchsorted(places, places + shift) for shift in (-reach, reach + 1))
    return (total[high] - total[low])[place].reshape(position.shape)
