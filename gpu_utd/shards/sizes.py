"""How rows are cut into tasks. The cuts follow from the number of rows alone, so that every machine makes the same."""

import torch
from torch import Tensor

from gpu_utd.runtime.blocks import slices

STEP = 2**14  # rows; a multiple of every block whose edges could sway a result
FEWEST_ROWS = 2**16
USUAL_TASKS = 8  # enough to share between a few workers, and few enough to cost nothing on one


def row_tasks(count: int, most: int) -> list[slice]:
    size = max(-(-count // (USUAL_TASKS * STEP)) * STEP, FEWEST_ROWS)
    return slices(count, min(size, most))


def unsplit(parts: list[slice], group: Tensor) -> list[slice]:
    """The parts of all rows, with each cut moved back to the start of its group. `group` (N,) never falls."""
    starts = torch.tensor([part.start for part in parts], device=group.device)
    cuts = torch.searchsorted(group, group[starts]).unique().tolist()
    return list(map(slice, cuts, [*cuts[1:], len(group)]))


def power_of_two_within(limit: float) -> int:
    return 1 << max(int(limit), 1).bit_length() - 1
