"""What our searches share: the best keys for a block of queries, from one product; and that shard by shard."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import slices
from gpu_utd.runtime.device import products
from gpu_utd.steps import Step, end_to_end
from gpu_utd.tensors import Neighbours, Rows, Spans, concatenated

PLACE_FRAMES = 16  # the segments that start within about this long are one place, which gives a query only its best
LARGEST_PLACE = 512  # segments
GROUP = 32  # keys whose maximum is taken before any are ranked
BYTES_PER_CANDIDATE = 64  # of scratch memory in `best_places`
TASK_NEIGHBOURS = 2**24  # the most that one task finds

Best = Callable[[slice], tuple[Tensor, Tensor]]  # rows to their neighbours' similarity and index, (Q, k) each


class Cuts(NamedTuple):
    tasks: Sequence[slice]  # of queries
    keys: int  # in a shard; all of them, or a power of two, so that no place is in two


class Lookup(NamedTuple):
    """A search that is ready for queries."""

    best: Best
    row_bytes: int  # scratch memory for one row


def place_size(spans: Spans) -> int:
    """How many consecutive segments make a place: the power of two nearest to the number that start in one."""
    some = spans.start[:: max(len(spans) // 4096, 1)].contiguous()
    counts = torch.searchsorted(spans.start, some + PLACE_FRAMES) - torch.searchsorted(spans.start, some)
    usual = int(counts.kthvalue(math.ceil(0.9 * len(counts))).values)  # fewer fit towards the end of a stretch
    return min(2 ** round(math.log2(usual)), LARGEST_PLACE)


def half_precision(vectors: Tensor, rows: int, width: int) -> Tensor:
    """The vectors as tensor cores want them: widened with zeros, and lengthened with copies of the last one."""
    if vectors.shape == (rows, width):
        return vectors.half().contiguous()
    padded = vectors.new_zeros(rows, width, dtype=torch.half)
    padded[: len(vectors), : vectors.shape[1]] = vectors
    padded[len(vectors) :] = padded[len(vectors) - 1]
    return padded


def overlapping(queries: Spans, keys: Spans, index: Tensor) -> Tensor:
    """Whether each query shares a frame with each of the keys that `index` (Q, m) names."""
    return (keys.start[index] < queries.end[:, None]) & (keys.end[index] > queries.start[:, None])


def overlap_band(queries: Spans, keys: Spans) -> tuple[Tensor, Tensor]:
    """The range of keys, which are in order of start, outside which none overlaps each query: (Q,) each."""
    low = torch.searchsorted(keys.end.cummax(0).values, queries.start, right=True)
    return low, torch.searchsorted(keys.start, queries.end)


def widest_band(spans: Spans, keys: int) -> int:
    """Among the first `keys` of the spans, for any of them."""
    low, high = overlap_band(spans, spans[:keys])
    return int((high - low).max())


def masked_similarity(
    queries: Tensor, keys: Tensor, query_spans: Spans, key_spans: Spans, widest: int | None = None
) -> Tensor:
    """Inner products (Q, K), -inf where the two overlap in time. The keys are in order of start.

    Given the `widest_band` of all the segments, it does not wait for the device to learn these keys' own.
    """
    similarity = products(queries, keys)
    # Only a narrow band of keys can overlap a query, so the rest of the matrix is left alone.
    low, high = overlap_band(query_spans, key_spans)
    width = int((high - low).max()) if widest is None else min(widest, len(keys))
    if width > 0:
        band = (low[:, None] + torch.arange(width, device=low.device)).clamp_(max=len(keys) - 1)
        overlap = overlapping(query_spans, key_spans, band)
        similarity.scatter_(1, band, similarity.gather(1, band).masked_fill_(overlap, -torch.inf))
    return similarity


def best_of_groups(similarity: Tensor, k: int, group: int, barred: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The k best of each row (Q, K), at most one from each run of `group` columns: values and columns, (Q, <= k).

    Runs that are `barred` (Q, K / group) give -inf.
    """
    if spare := -similarity.shape[1] % group:
        similarity = torch.nn.functional.pad(similarity, (0, spare), value=-torch.inf)
    groups = similarity.unflatten(1, (-1, group))
    maxima = groups.amax(2) if barred is None else groups.amax(2).masked_fill_(barred, -torch.inf)
    values, chosen = maxima.topk(min(k, groups.shape[1]))
    inside = groups.gather(1, chosen[..., None].expand(-1, -1, group)).argmax(2)
    return values, chosen * group + inside


def best_of(similarity: Tensor, index: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k best candidates of each row, as float32 and int32 (Q, k), filled out with -inf and -1."""
    if (missing := k - index.shape[1]) > 0:
        similarity = torch.nn.functional.pad(similarity, (0, missing), value=-torch.inf)
        index = torch.nn.functional.pad(index, (0, missing))
    similarity, chosen = similarity.topk(k)
    return similarity.float(), index.gather(1, chosen).masked_fill_(similarity == -torch.inf, -1).int()


def best_places(similarity: Tensor, index: Tensor, k: int, size: int) -> tuple[Tensor, Tensor]:
    """Like `best_of`, but a place of `size` segments keeps only its best candidate."""
    similarity, order = similarity.sort(descending=True, stable=True)
    index = index.gather(1, order)
    place, order = (index // size).sort(stable=True)
    repeated = torch.zeros_like(place, dtype=torch.bool).scatter_(1, order[:, 1:], place[:, 1:] == place[:, :-1])
    return best_of(similarity.masked_fill(repeated, -torch.inf), index, k)


def by_shards(
    build: Callable[..., Best], columns: tuple, k: int, place: int, cuts: Cuts, name: str = "neighbours"
) -> Step[Neighbours]:
    """A task's queries meet each shard of keys in turn, and keep the best of all.

    `build` makes a search from some rows of each of the `columns`, and the number of those rows that are keys: the
    first. It is also given `k` and `place`. Queries that are not among the keys follow them.
    """
    shards = slices(cuts.tasks[-1].stop, cuts.keys)
    return Step(
        name, _searcher, (partial(build, k=k, place=place), k, place, shards, *columns), cuts.tasks, prepared=True
    )


def _searcher(
    build: Callable[..., Best], k: int, place: int, shards: list[slice], *columns: Rows | Spans
) -> Callable[[slice], Neighbours]:
    def built(keys: slice, *queries: slice) -> Best:
        taken = (end_to_end([column[rows] for rows in (keys, *queries)]) for column in columns)
        return build(*taken, keys.stop - keys.start)

    def among(keys: slice, rows: slice) -> tuple[Tensor, Tensor]:
        inside = keys.start <= rows.start and rows.stop <= keys.stop
        first = rows.start - keys.start if inside else keys.stop - keys.start
        similarity, index = (built(keys) if inside else built(keys, rows))(slice(first, first + rows.stop - rows.start))
        return similarity, index + keys.start

    def search(rows: slice) -> Neighbours:
        similarity, index = only(rows) if only else among(shards[0], rows)
        for keys in shards[1:]:
            similarity, index = best_of(*concatenated([(similarity, index), among(keys, rows)], dim=1), k)
        return Neighbours(index, similarity, place)

    only = built(shards[0]) if len(shards) == 1 else None
    return search
