"""Words to terms."""

from torch import Tensor

from gpu_utd.lexicon.communities import commonest_first, communities
from gpu_utd.selection.evidence import hubness
from gpu_utd.tensors import Neighbours, spread_sample

HUB_WEIGHT = 0.25  # of each word's crowding
LEAST_SIMILARITY = 2.75  # of two linked words after that correction, as a multiple of that of two taken by chance
DENSITY = 0.005
CHANCE_SAMPLE = 1000


def cluster_words(neighbours: Neighbours, chance: float) -> Tensor:
    """The term of each word: (N,). Term 0 is the commonest, and a word that is like no other has a term to itself."""
    index, hub = neighbours.index.long(), HUB_WEIGHT * hubness(neighbours.similarity)
    weight = neighbours.similarity - hub[:, None] - hub[index] - LEAST_SIMILARITY * chance
    word, column = (weight > 0).nonzero().T
    found = communities(len(index), word, index[word, column], weight[word, column], DENSITY)
    return commonest_first(found)


def chance_similarity(vectors: Tensor) -> float:
    """The deviation about 0 of the similarity of two unrelated vectors (N, D). A median, so repeats do not raise it."""
    sample = vectors[spread_sample(len(vectors), CHANCE_SAMPLE, vectors.device)].float()
    return float((sample @ sample.T).abs().median()) / 0.6745  # the median size of a standard normal number
