"""Dynamic time warping of many pairs at once, on either device."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpu_utd.records import packed
from gpu_utd.runtime.blocks import fill_rows
from gpu_utd.tensors import Rows, Spans


def dtw_scores(frames: Rows, first: Spans, second: Spans) -> Tensor:
    """(1 + the mean cosine along the path of least summed cosine distance) / 2, for each pair: (P,)."""
    if not len(first):
        return torch.empty(0, device=frames.device)
    order = packed(first.length, second.length).argsort()  # so that a block needs little padding
    cells = int(first.length.max()) * int(second.length.max())
    scores = torch.empty(len(order), device=frames.device)
    # Blocks are larger than a core's cache: only three diagonals are in use at a time.
    row_bytes = cells * (16 if frames.device.type == "cuda" else 3)
    fill_rows(scores, lambda rows: _block(frames, first[order[rows]], second[order[rows]]), row_bytes)
    return scores[order.argsort()]


def _block(frames: Rows, first: Spans, second: Spans) -> Tensor:
    """Fill the tables one anti-diagonal at a time. In a flattened table, that is a slice with a step."""
    cost = 1 - _unit_frames(frames, first) @ _unit_frames(frames, second).mT
    pairs, height, width = cost.shape
    total = cost.new_full((height + 1, width + 1, pairs), torch.inf)
    total[0, 0], total[1:, 1:] = 0, cost.permute(1, 2, 0)
    total = total.flatten(0, 1)
    steps = torch.zeros_like(total)
    for diagonal in range(2, height + width + 1):
        low, high = (diagonal + row * width for row in (max(1, diagonal - width), min(height, diagonal - 1)))
        here, corner, above, left = (slice(low - back, high + 1 - back, width) for back in (0, width + 2, width + 1, 1))
        best, length = total[corner], steps[corner]
        for before in (above, left):
            length = torch.where(total[before] < best, steps[before], length)
            best = torch.minimum(best, total[before])
        total[here].add_(best)
        torch.add(length, 1, out=steps[here])
    last = (first.length * (width + 1) + second.length)[None]
    return 1 - (total.gather(0, last) / steps.gather(0, last))[0] / 2


def _unit_frames(frames: Rows, spans: Spans) -> Tensor:
    """(P, longest, D). Rows past a span's end repeat its last frame, and no path that we read goes through them."""
    rows = spans.start[:, None] + torch.arange(int(spans.length.max()), device=frames.device)
    picked = frames.index_select(0, torch.minimum(rows, spans.end[:, None] - 1).flatten())
    return normalize(picked.unflatten(0, rows.shape).float(), dim=2)
