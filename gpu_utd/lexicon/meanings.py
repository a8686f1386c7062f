"""What translations say of each word: that which its utterance shares with those of words that sound like it."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from gpu_utd.lexicon.clustering import nearest
from gpu_utd.lexicon.glosses import brought_share
from gpu_utd.records import Integers
from gpu_utd.rescoring.translations import Utterances, word_blocks

VOTERS = 12  # of a word's nearest
POWER = 3  # of a voter's similarity, which is its weight
PRIOR = 0.4  # the weight of a voter that shares nothing
MOST_WORDS = 40  # in an utterance. The translation of a whole story would make all its words alike.
SIZE = 48


def meanings(vectors: Tensor, utterance: Integers, utterances: Utterances) -> Tensor:
    """For words (N, C) that lie in these utterances, or in -1, vectors that are alike for one meaning: (N, SIZE).

    Each translation word has a random direction, so any two are nearly at right angles. A vector's length is how often
    its word seems to bring its likeliest translation.
    """
    utterance = np.where(np.bincount(utterance + 1)[utterance + 1] <= MOST_WORDS, utterance, -1)
    if not utterances.vocabulary or (utterance < 0).all():
        return vectors[:, :0]
    similarity, index = (each.cpu().numpy() for each in nearest(vectors, vectors, VOTERS + 1))
    theirs = utterance[index]
    word, rank = np.nonzero(
        (similarity > 0) & (theirs >= 0) & (theirs != utterance[:, None]) & (utterance >= 0)[:, None]
    )
    voters = csr_array((similarity[word, rank] ** POWER, (word, theirs[word, rank])), (len(vectors), len(utterances)))
    axes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (len(utterances.vocabulary), SIZE))
    found = np.zeros((len(vectors), SIZE), np.float32)
    translated = np.flatnonzero(utterance >= 0)
    own = csr_array((np.ones(len(translated)), (translated, utterance[translated])), voters.shape)
    for rows in word_blocks((voters + own).sign() @ np.diff(utterances.words.indptr)):
        votes = ((voters[rows] @ utterances.words) * (own[rows] @ utterances.words)).tocoo()
        share = brought_share(votes.data, voters[rows].sum(axis=1)[votes.row], utterances.chance[votes.col], PRIOR)
        brought = csr_array((share.clip(min=0), (votes.row, votes.col)), votes.shape)
        mixed = brought.power(3) @ axes
        found[rows] = (
            mixed
            * brought.max(axis=1).toarray()[:, None]
            / np.linalg.norm(mixed, axis=1, keepdims=True).clip(min=1e-20)
        )
    return torch.from_numpy(found).to(vectors.device)
