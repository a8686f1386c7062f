"""The paper's selection: the top δ% of each recording's neighbours, less self-overlaps, then suppression."""

from gpu_utd.runtime.blocks import slices
from gpu_utd.selection.suppression import in_order, self_overlap, suppress
from gpu_utd.settings import Paper, Settings
from gpu_utd.steps import Extent, Footprint, unsplit
from gpu_utd.tensors import Matches, Neighbours, Segments, all_matches, ragged_range

BLOCK_ROWS = {"cpu": 2**12, "cuda": 2**16}


def select_by_recording(neighbours: Neighbours, segments: Segments, method: Paper) -> Matches:
    """The selected pairs, best first."""
    blocks = unsplit(slices(len(segments), BLOCK_ROWS[segments.start.device.type]), segments.recording)
    parts = (apart(top_percent(neighbours, rows, segments, method.delta), segments, method) for rows in blocks)
    return suppress(in_order(all_matches(parts)), segments, method.pair_overlap)


def apart(matches: Matches, segments: Segments, method: Paper) -> Matches:
    return matches[self_overlap(segments[matches.first], segments[matches.second]) <= method.self_overlap]


def top_percent(neighbours: Neighbours, rows: slice, segments: Segments, delta: float) -> Matches:
    """The best `delta` percent of the neighbours of each recording's segments, self-matches counted."""
    index, similarity = neighbours.index[rows].flatten(), neighbours.similarity[rows].flatten()
    found = min(k := neighbours.index.shape[1], len(segments))
    _, recording, sizes = segments.recording[rows].unique_consecutive(return_inverse=True, return_counts=True)
    order = similarity.argsort(descending=True, stable=True)
    order = order[recording.int()[order // k].argsort(stable=True)]
    owner, rank = ragged_range((sizes.double() * found * delta / 100).long())
    top = order[(sizes.cumsum(0) - sizes)[owner] * k + rank]
    matches = Matches(rows.start + top // k, index[top].long(), similarity[top])
    return matches[matches.second >= 0]


def footprint(extent: Extent, settings: Settings, _: object) -> Footprint:
    """One recording's neighbours are sorted together."""
    return Footprint(resident=28 * extent.segments, working=40 * extent.most_segments * settings.method.k)
