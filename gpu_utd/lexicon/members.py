"""Segments grouped into terms."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from gpu_utd.lexicon.occurrences import apart
from gpu_utd.runtime.blocks import block_rows, map_blocks
from gpu_utd.tensors import Spans


@dataclass(frozen=True)
class Members:
    """One row for each occurrence: (n,) each. The terms are in order, numbered from 0, and none has a single row."""

    term: Tensor
    segment: Tensor
    score: Tensor

    def __len__(self) -> int:
        return len(self.term)

    def __getitem__(self, rows: slice | Tensor) -> "Members":
        return Members(self.term[rows], self.segment[rows], self.score[rows])

    @property
    def sizes(self) -> Tensor:
        return self.term.bincount()

    def totals(self, values: Tensor) -> Tensor:
        """The sum of each term's rows: (n, D) to (terms, D). Unlike `index_add`, this repeats exactly on a GPU."""
        sizes = self.sizes
        return embedding_bag(torch.arange(len(self), device=sizes.device), values, sizes.cumsum(0) - sizes, mode="sum")


def tidy(rows: Members, spans: Spans) -> Members:
    """Any rows as `Members`. Of a term's overlapping occurrences, the one with the best score stays."""
    columns = rows.term, spans.start[rows.segment], spans.end[rows.segment], rows.score
    kept = rows[torch.from_numpy(apart(*(column.cpu().numpy() for column in columns))).to(rows.term.device)]
    return renumbered(kept[kept.sizes[kept.term] > 1])


def renumbered(rows: Members) -> Members:
    return Members(rows.term.unique_consecutive(return_inverse=True)[1], rows.segment, rows.score)


def by_blocks(work: Callable[[Members], Members], members: Members, row_bytes: int) -> Members:
    """`work` on blocks of whole terms."""
    if not len(members):
        return members
    device = members.term.device
    cuts = torch.searchsorted(members.term, members.term[:: block_rows(row_bytes, device)].contiguous())
    edges = [*cuts.unique().tolist(), len(members)]

    def on_block(rows: slice) -> Members:
        done = work(renumbered(members[rows]))
        return Members(done.term + members.term[rows.start], done.segment, done.score)

    parts = map_blocks(on_block, list(map(slice, edges, edges[1:])), device)
    return renumbered(Members(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True))))
