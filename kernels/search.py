"""The fused search, in Triton: half-precision products on tensor cores, reduced before they leave the registers.

Vectors are rows of WIDTH numbers. Narrow ones (HEAD + TAIL = WIDTH, two powers of two) keep a program's queries on
the chip while the keys stream past; wide ones (HEAD = 0) stream both, STEP numbers at a time.
"""

import triton
import triton.language as tl

NOTHING = tl.constexpr(float("-inf"))


@triton.jit
def _rows(vectors, rows, WIDTH: tl.constexpr):
    return vectors + rows.to(tl.int64) * WIDTH


@triton.jit
def _columns(rows, start, COUNT: tl.constexpr):
    return tl.load(rows[:, None] + start + tl.arange(0, COUNT)[None, :])


@triton.jit
def _resident(queries, HEAD: tl.constexpr, TAIL: tl.constexpr):
    """The parts of the queries that are loaded once. A part that does not exist is a placeholder."""
    head, tail = queries, queries
    if HEAD:
        head = _columns(queries, 0, HEAD)
    if TAIL:
        tail = _columns(queries, HEAD, TAIL)
    return head, tail


@triton.jit
def _products(
    queries, head, tail, keys, WIDTH: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr, STEP: tl.constexpr
):
    if HEAD:
        total = tl.dot(head, tl.trans(_columns(keys, 0, HEAD)))
        if TAIL:
            total = tl.dot(tail, tl.trans(_columns(keys, HEAD, TAIL)), total)
    else:
        total = tl.zeros((queries.shape[0], keys.shape[0]), tl.float32)
        for start in range(0, WIDTH, STEP):
            total = tl.dot(_columns(queries, start, STEP), tl.trans(_columns(keys, start, STEP)), total)
    return total


@triton.jit(do_not_specialize=["first", "count", "chunks", "chunk_tiles", "run"])
def chunk_maxima(
    vectors, maxima, first, count, chunks, chunk_tiles, run,
    WIDTH: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr, STEP: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """maxima[q, c] = the best product of vector first + q with chunk c of the vectors, which fill whole chunks.

    Nearly all of an exact search's time is spent here, so the loop has no mask, no index and no branch on the data:
    one instruction for each product. The grid is (tiles of queries in a band, runs of chunks, bands), so that the
    programs that run together find each other's keys and queries in the L2 cache.
    """
    top = (tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)) * QUERIES
    if top >= count:
        return
    row = top + tl.arange(0, QUERIES)
    queries = _rows(vectors, first + tl.minimum(row, count - 1), WIDTH)
    head, tail = _resident(queries, HEAD, TAIL)
    chunk = tl.program_id(1) * run
    left = chunk_tiles
    best = tl.full((QUERIES,), NOTHING, tl.float32)
    for tile in range(chunk * chunk_tiles, tl.minimum(chunk + run, chunks) * chunk_tiles):
        keys = vectors + tl.cast(tile, tl.int64) * (KEYS * WIDTH) + tl.arange(0, KEYS) * WIDTH
        best = tl.maximum(best, tl.max(_products(queries, head, tail, keys, WIDTH, HEAD, TAIL, STEP), 1))
        left -= 1
        if left == 0:
            tl.store(maxima + row.to(tl.int64) * chunks + chunk, best, mask=row < count)
            best = tl.full((QUERIES,), NOTHING, tl.float32)
            chunk += 1
            left = chunk_tiles


@triton.jit
def _task(tasks, visits, first, probes, QUERIES: tl.constexpr):
    """This program's visits, which of them are real, their queries, and the range of keys that they all meet."""
    task = tasks + tl.program_id(0).to(tl.int64) * 4
    position, stop = tl.load(task) + tl.arange(0, QUERIES), tl.load(task + 1)
    visit = tl.load(visits + position, mask=position < stop, other=0)
    low, high = tl.load(task + 2).to(tl.int32), tl.load(task + 3).to(tl.int32)
    return visit, position < stop, first + visit // probes, low, high


@triton.jit
def _edges(spans):
    packed = tl.load(spans)
    return (packed >> 32).to(tl.int32), packed.to(tl.int32)


@triton.jit(do_not_specialize=["first", "probes"])
def best_groups(
    vectors, tasks, visits, members, spans, member_spans, similarity, index, first, probes,
    WIDTH: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr, STEP: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, KEEP: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """For each visit of a query to a cell, its KEEP best keys in no order: one from a GROUP of members at most,
    and none that overlaps the query. Missing ones are -inf and -1."""
    visit, real, query, low, high = _task(tasks, visits, first, probes, QUERIES)
    queries = _rows(vectors, query, WIDTH)
    head, tail = _resident(queries, HEAD, TAIL)
    start, end = _edges(spans + query[:, None])
    lane, slot = tl.arange(0, KEYS) % GROUP, tl.arange(0, KEEP)[None, :]
    values = tl.full((QUERIES, KEEP), NOTHING, tl.float32)
    groups = tl.zeros((QUERIES, KEEP), tl.int32)
    for group in range(0, tl.cdiv(high - low, GROUP)):
        position = tl.minimum(low + group * GROUP + lane, high - 1)  # the last member fills its group
        keys = _rows(vectors, tl.load(members + position), WIDTH)
        key_start, key_end = _edges(member_spans + position[None, :])
        products = _products(queries, head, tail, keys, WIDTH, HEAD, TAIL, STEP)
        # The lane rides in the product's lowest bits, far below the operands' rounding, so a plain maximum finds both.
        tagged = ((products.to(tl.int32, bitcast=True) & -KEYS) | lane[None, :]).to(tl.float32, bitcast=True)
        best = tl.max(tl.where((key_start >= end) | (key_end <= start), tagged, NOTHING), 1)[:, None]
        replaced = (slot == tl.argmin(values, 1)[:, None]) & (best > values)
        values, groups = tl.where(replaced, best, values), tl.where(replaced, group, groups)
    bits = values.to(tl.int32, bitcast=True)
    member = members + tl.minimum(low + groups * GROUP + (bits & (KEYS - 1)), high - 1)
    out = visit[:, None] * KEEP + slot
    tl.store(index + out, tl.load(member, mask=values > NOTHING, other=-1), mask=real[:, None])
    tl.store(similarity + out, (bits & -KEYS).to(tl.float32, bitcast=True), mask=real[:, None])


@triton.jit(do_not_specialize=["first", "probes"])
def chunk_products(
    vectors, tasks, visits, similarity, first, probes, chunk,
    WIDTH: tl.constexpr, HEAD: tl.constexpr, TAIL: tl.constexpr, STEP: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """For each visit of a query to a chunk of consecutive vectors, all its products; -inf past the last real one."""
    visit, real, query, low, high = _task(tasks, visits, first, probes, QUERIES)
    queries = _rows(vectors, query, WIDTH)
    head, tail = _resident(queries, HEAD, TAIL)
    for offset in range(0, tl.where(high > low, chunk, 0), KEYS):
        column = offset + tl.arange(0, KEYS)
        products = _products(queries, head, tail, _rows(vectors, low + column, WIDTH), WIDTH, HEAD, TAIL, STEP)
        products = tl.where((low + column < high)[None, :], products, NOTHING)
        tl.store(similarity + visit[:, None] * chunk + column[None, :], products, mask=real[:, None])
