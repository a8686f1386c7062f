"""The loops of the sweep. Each writes only its own rows of the neighbour lists, so threads never meet.

A list is a row of 64-bit entries, best first: similarity in the top 24 bits, then the match (32), then the pass that
found it (8). Eight entries fill one cache line, and comparing entries compares similarities.

`lists` holds one task's rows, the first of which is segment `first`. A shard of keys, or of the lists as they were
`before` this pass, begins at segment `base`.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from gpu_utd.runtime.compiled import compiled

# Moves on the grid, as steps of (start, end). Move m + 3 undoes move m.
MOVES = ((1, 1), (0, 1), (1, 0), (-1, -1), (0, -1), (-1, 0))
START, END = 6, 7  # the columns of `grid` after the moves
EMPTY = np.iinfo(np.int64).min
UNIT = 2**22  # a similarity of 1
LINE = 64  # bytes that memory gives at a time
TRIED_SLOTS = 2048  # of a small hash table that saves scoring a candidate twice for one row

# Without reference counts, which two threads would fight over on every call.
loop = partial(compiled, _nrt=False)


def _prefetch_code(_: Any, address: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, number = ir.PointerType(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), number(0), number(3), number(1)])

    return types.void(address), generate


_prefetch: Any = intrinsic(_prefetch_code)  # asks for an address's cache line, and does not wait for it


@loop
def _match(entry: int) -> int:
    return (entry >> 8) & 0xFFFFFFFF


@loop
def _below(number: int, limit: int) -> Any:
    """Whether it is from 0 to `limit` - 1, in one comparison."""
    return np.uint64(number) < np.uint64(limit)


@loop
def _is_new(entry: int, step: int) -> bool:
    """An entry is worked on in the pass that found it and the next, which run opposite ways. EMPTY never is."""
    return entry & 255 >= step - 1


@loop
def _insert(lists: NDArray, row: int, entry: int, place: int) -> None:
    """Put an entry that beats the row's worst into its list, where it replaces a worse one of the same place."""
    slot = lists.shape[1] - 1
    for column in range(lists.shape[1]):
        if lists[row, column] != EMPTY and _match(lists[row, column] ^ entry) < place:
            if lists[row, column] >> 8 >= entry >> 8:
                return
            slot = column
            break
    while slot > 0 and lists[row, slot - 1] < entry:
        lists[row, slot] = lists[row, slot - 1]
        slot -= 1
    lists[row, slot] = entry


@loop
def find_offers(before: NDArray, first: int, count: int, step: int, places: NDArray) -> int:
    """The flat places of the entries that pass `step` found and that name one of `count` rows, and how many."""
    found, width = 0, before.shape[1]
    for source in range(len(before)):
        for column in range(width):
            places[found] = source * width + column
            entry = before[source, column]
            found += _below(_match(entry) - first, count) & (entry & 255 == step)
    return found


@loop
def mirror(lists: NDArray, first: int, entries: NDArray, sources: NDArray, place: int) -> None:
    """Give the rows the matches to them that others found."""
    for number in range(len(entries)):
        entry = entries[number]
        row = _match(entry) - first
        if _below(row, len(lists)) and entry > lists[row, -1]:
            _insert(lists, row, (entry >> 40 << 40) | (sources[number] << 8) | ((entry & 255) + 1), place)


@loop
def gather_hops(lists: NDArray, before: NDArray, base: int, step: int, count: int, hops: NDArray) -> None:
    """Note the `count` best matches of each row's `count` best, where one of the links is new: (rows, count²)."""
    for row in range(len(lists)):
        for column in range(count):
            entry = lists[row, column]
            match = _match(entry) - base
            if (entry != EMPTY) & (_below(match, len(before))):
                for further in range(count):
                    other = before[match, further]
                    wanted = (other != EMPTY) & (_is_new(entry, step) | _is_new(other, step))
                    hops[row, column * count + further] = _match(other) if wanted else -1


@loop
def _queue_new(entries: NDArray, base: int, keys: int, step: int, queue: NDArray, count: int) -> int:
    """Add the new matches of one list that are among the keys. With no branch, since most are in other shards."""
    for entry in entries:
        queue[count] = _match(entry) - base
        count += _is_new(entry, step) & (_below(queue[count], keys))
    return count


@loop
def _propose_from_others(
    lists: NDArray,
    first: int,
    row: int,
    hops: NDArray,
    own: NDArray,
    grid: NDArray,
    base: int,
    step: int,
    queue: NDArray,
) -> int:
    """Queue the shifted matches of the two rows just behind this one, and the matches of its own best matches."""
    count, onward = 0, 3 * (step % 2)
    for move in range(2):
        source = own[row, move + 3 - onward] - first
        if source != row and _below(source, len(lists)):
            start, count = count, _queue_new(lists[source], base, len(grid), step, queue, count)
            for position in range(start, count):
                queue[position] = grid[queue[position], move + onward] - base
    for match in hops[row]:
        queue[count] = match - base
        count += _below(queue[count], len(grid))
    return count


@loop
def _propose_moves(entries: NDArray, grid: NDArray, base: int, step: int, queue: NDArray) -> int:
    """Queue every move of each of a list's new matches."""
    count = 0
    for entry in entries:
        match = _match(entry) - base
        if _is_new(entry, step) & (_below(match, len(grid))):
            for move in range(len(MOVES)):
                queue[count] = grid[match, move] - base
                count += 1
    return count


@loop
def sweep(
    lists: NDArray,
    first: int,
    hops: NDArray,
    ours: tuple,
    keys: tuple,
    base: int,
    step: int,
    place: int,
    scratch: tuple,
) -> None:
    """Improve the rows with one shard of keys: forwards on even passes, backwards on odd ones.

    `ours` and `keys` are each codes, scale and grid. No move leads out of a shard.
    """
    (own_codes, own_scale, own), (codes, scale, grid), (tried, queue) = ours, keys, scratch
    width = codes.shape[1]
    for visit in range(len(lists)):
        row = len(lists) - 1 - visit if step % 2 else visit
        tag, marked = row << 32, False
        for phase in range(2):
            if phase == 0:
                count = _propose_from_others(lists, first, row, hops, own, grid, base, step, queue)
            else:
                count = _propose_moves(lists[row], grid, base, step, queue)
            if count and not marked:
                marked = True
                for column in range(lists.shape[1] if lists[row, -1] != EMPTY else 0):
                    match = _match(lists[row, column]) - base
                    tried[match % TRIED_SLOTS] = tag + match
            fresh = 0
            for position in range(count):
                match = queue[fresh] = queue[position]
                fresh += tried[match % TRIED_SLOTS] != tag + match
                tried[match % TRIED_SLOTS] = tag + match
            for position in range(fresh):
                address = codes.ctypes.data + queue[position] * width
                for byte in range(0, width, LINE):
                    _prefetch(address + byte)
                _prefetch(address + width - 1)
                _prefetch(scale.ctypes.data + queue[position] * 4)
            better, worst = 0, lists[row, -1]
            for position in range(fresh):
                match, total = queue[position], np.int32(0)
                for d in range(width):
                    total = np.int32(total + np.int32(own_codes[row, d]) * np.int32(codes[match, d]))
                similarity = np.int64(np.float32(total) * (own_scale[row] * scale[match]))
                queue[better] = (similarity << 40) | (match + base << 8) | step
                better += queue[better] > worst
            for position in range(better):
                _prefetch(grid.ctypes.data + (_match(queue[position]) - base) * grid.strides[0])
            for position in range(better):
                entry, match = queue[position], _match(queue[position]) - base
                if entry > lists[row, -1] and (
                    grid[match, START] >= own[row, END] or grid[match, END] <= own[row, START]
                ):
                    _insert(lists, row, entry, place)
