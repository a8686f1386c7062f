"""Shared types on the device, in frames of 10 ms."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, Self

import torch
from torch import Tensor

from gpu_utd.records import Fragments, Pairs

FRAME_RATE = 100
MARGIN = 8  # frames kept on each side of a stretch, so that deltas and embeddings can look past its edges


class Rows(Protocol):
    """What a stage may ask of a large table: a tensor, or the like on disk. `rows[:]` is the whole as a tensor."""

    @property
    def shape(self) -> torch.Size: ...
    @property
    def dtype(self) -> torch.dtype: ...
    @property
    def device(self) -> torch.device: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice | Tensor, /) -> Tensor: ...
    def index_select(self, dim: int, index: Tensor) -> Tensor: ...
    def narrow(self, dim: int, start: int, length: int) -> "Rows": ...


@dataclass(frozen=True)
class Spans:
    """Half-open ranges of rows of `Speech.frames`: (N,) each."""

    start: Tensor
    end: Tensor

    @property
    def length(self) -> Tensor:
        return self.end - self.start

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def to(self, device: torch.device | str) -> Self:
        return type(self)(**{name: column.to(device) for name, column in vars(self).items()})


@dataclass(frozen=True)
class Stretches(Spans):
    """Unbroken stretches of speech, in order."""

    recording: Tensor
    onset: Tensor  # of the first frame, in frames from the start of the recording
    speaker: Tensor  # one number for each named speaker, and one for each recording that names none


@dataclass(frozen=True)
class Segments(Spans):
    """Candidate words, ordered by start and then by end."""

    stretch: Tensor
    recording: Tensor


@dataclass(frozen=True)
class Speech:
    """The frames (T, D) of all stretches end to end, each stretch between two margins."""

    frames: Rows
    stretches: Stretches
    envelope: Tensor  # (T,) mean amplitude of each frame's samples


@dataclass(frozen=True)
class Neighbours:
    """Each segment's matches, best first: (N, k). Missing ones are -1 and -inf."""

    index: Rows
    similarity: Rows
    place: int = 1  # this many consecutive segments give a segment one neighbour at most


@dataclass(frozen=True)
class Matches:
    """Pairs of segment numbers, with their scores: (P,) each."""

    first: Tensor
    second: Tensor
    score: Tensor

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | Tensor) -> "Matches":
        return Matches(self.first[rows], self.second[rows], self.score[rows])


def all_matches(parts: Iterable[Matches]) -> Matches:
    return Matches(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def parts_of(rows: Rows) -> list[slice]:
    """The cheapest parts in which to read all of them."""
    return [slice(*edges) for edges in pairwise(getattr(rows, "bounds", (0, len(rows))))]


def rows_within(ordered: Tensor, values: slice) -> slice:
    """The rows of a sorted column (N,) whose values lie in a range."""
    return slice(*torch.searchsorted(ordered, ordered.new_tensor([values.start, values.stop])).tolist())


def fragments_of(segments: Segments, stretches: Stretches, ids: tuple[str, ...]) -> Fragments:
    """Segments in seconds of their recordings, on the host."""
    shift = (stretches.onset - stretches.start)[segments.stretch]
    recording, onset, offset = (
        torch.stack([segments.recording, segments.start + shift, segments.end + shift]).cpu().numpy()
    )
    return Fragments(ids, recording, onset / FRAME_RATE, offset / FRAME_RATE)


def in_seconds(matches: Matches, segments: Segments, stretches: Stretches, ids: tuple[str, ...]) -> Pairs:
    first, second = (fragments_of(segments[side], stretches, ids) for side in (matches.first, matches.second))
    return Pairs(first, second, matches.score.cpu().double().numpy())


def concatenated(parts: Iterable[tuple[Tensor, Tensor]], dim: int = 0) -> tuple[Tensor, Tensor]:
    """Concatenate the first tensors of some pairs, and the second ones."""
    first, second = zip(*parts, strict=True)
    return torch.cat(first, dim), torch.cat(second, dim)


def ragged_range(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Row i and position 0 to counts[i] - 1 of every item of a ragged table: (counts.sum(),) each."""
    row = torch.repeat_interleave(counts)
    return row, torch.arange(len(row), device=row.device) - (counts.cumsum(0) - counts)[row]


def spread_sample(total: int, most: int, device: torch.device) -> Tensor:
    """Up to `most` distinct rows of `total`, in order. Spread by a seeded draw, so no grid period can alias."""
    if total <= most:
        return torch.arange(total, device=device)
    bounds = torch.arange(most + 1) * total // most
    draw = torch.rand(most, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return (bounds[:-1] + (draw * bounds.diff()).long()).to(device)


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors named `prefix.NAME`, by NAME."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
