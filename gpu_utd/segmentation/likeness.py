"""How much a vector is like a set of examples."""

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.search.matching import masked_similarity
from gpu_utd.tensors import Spans

GROUPS = 64  # the examples are dealt into this many, and each offers its best, which is faster than sorting them all


def likeness(vectors: Tensor, spans: Spans, examples: Tensor, example_spans: Spans, k: int) -> Tensor:
    """The mean similarity of each vector (N, D) to about its k nearest examples, which are in order of start: (N,).

    An example that overlaps the vector counts as 0, and so does one that points away from it.
    """
    groups = min(GROUPS, len(examples))
    used = len(examples) // groups * groups
    examples, example_spans = examples[:used].float(), example_spans[:used]

    def mean_of_best(rows: slice) -> Tensor:
        similarity = masked_similarity(vectors[rows].float(), examples, spans[rows], example_spans)
        return similarity.unflatten(1, (-1, groups)).amax(1).topk(min(k, groups)).values.clamp_(min=0).mean(1)

    return fill_rows(torch.empty(len(vectors), device=vectors.device), mean_of_best, 2 * used)
