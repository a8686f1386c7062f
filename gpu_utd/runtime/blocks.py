"""Work in blocks: side by side on a CPU's cores, one after another on a GPU."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from torch import Tensor

from gpu_utd.errors import UtdError
from gpu_utd.runtime.device import free_bytes
from gpu_utd.runtime.progress import as_finished, tracked

Block = TypeVar("Block")
Result = TypeVar("Result")


LARGEST_BLOCK, SMALLEST_BLOCK = 2**31, 2**24  # bytes, on a card

_worker = threading.local()
_block_bytes: ContextVar[int] = ContextVar("block_bytes", default=LARGEST_BLOCK)

# Once glibc has freed one allocation this large, it reuses smaller ones instead of mapping fresh pages for each
# block, which more than halves the speed of a matrix product.
torch.empty(30 << 20, dtype=torch.uint8)


def slices(stop: int, size: int, start: int = 0) -> list[slice]:
    return [slice(low, min(low + size, stop)) for low in range(start, stop, size)]


def block_rows(row_bytes: int, device: torch.device) -> int:
    """How many rows make a block: what stays in a core's cache, or a modest share of a card's memory."""
    # A power of two, so that a little more or less free memory does not change the blocks, nor the rounding in them.
    budget = min(2 ** free_bytes(device).bit_length() // 16, _block_bytes.get()) if device.type == "cuda" else 2**23
    return max(1, budget // row_bytes)


@contextmanager
def blocks_within(size: int) -> Iterator[None]:
    """Limit the scratch memory of each block on a card."""
    token = _block_bytes.set(min(size or LARGEST_BLOCK, _block_bytes.get()))
    try:
        yield
    finally:
        _block_bytes.reset(token)


def with_smaller_blocks(work: Callable[[], Result], device: torch.device) -> Result:
    """`work()`, again with blocks of half the size for as long as the card runs out of memory."""
    size = LARGEST_BLOCK
    while True:
        try:
            with blocks_within(size):
                return work()
        except torch.OutOfMemoryError:
            pass
        torch.cuda.empty_cache()  # out here, where the traceback has let go of the block's tensors
        if (size := min(size, block_rows(1, device)) // 2) < SMALLEST_BLOCK:
            raise UtdError("the GPU ran out of memory; close other programs that use it, or try device=cpu")


def stream_blocks(work: Callable[[Block], Result], blocks: Iterable[Block], device: torch.device) -> Iterator[Result]:
    """`work` on each block, with the results in order, taking blocks only a little ahead of them.

    Each CPU thread runs whole blocks alone. That beats splitting every operation, above all on a busy machine, and
    the result does not depend on the number of cores.
    """
    threads, blocks = torch.get_num_threads(), until_stopped(blocks)
    if device.type != "cpu" or threads == 1:
        yield from map(work, blocks)
        return
    running: deque[Future[Result]] = deque()
    with thread_pool(threads) as pool:
        for block in blocks:
            running.append(pool.submit(work, block))
            if len(running) > 4 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def tasks_on_threads(
    work: Callable[[int], object], costs: Sequence[float], most: int, device: torch.device
) -> Iterator[object]:
    """`work` on the number of each cost, on a CPU up to `most` at once. Yields as each ends.

    A small task has one thread, and a large one its share.
    """
    threads, total, numbers = torch.get_num_threads(), max(sum(costs), 1e-9), range(len(costs))
    at_once = min(threads, most, len(costs))
    if at_once <= 1 or device.type != "cpu":
        yield from map(work, numbers)
        return

    def run(number: int) -> None:
        share = max(2 * costs[number] / total, 1 / at_once)  # twice its due, so that no core idles at the end
        torch.set_num_threads(min(math.ceil(threads * share), threads))
        with torch.no_grad():  # each thread has its own setting
            work(number)

    large_first = sorted(numbers, key=lambda number: costs[number] * threads < total / 2)
    with thread_pool(at_once) as pool:
        for future in as_finished([pool.submit(run, number) for number in large_first]):
            yield future.result()


@contextmanager
def thread_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that each use one core. When the block is left early, their work stops at its next block."""
    threads, stop = torch.get_num_threads(), threading.Event()
    pool = ThreadPoolExecutor(size, initializer=_work_alone, initargs=(stop,))
    try:
        yield pool
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the workers' setting would pass to threads started later


def until_stopped(items: Iterable[Block]) -> Iterator[Block]:
    for item in items:
        if (stop := getattr(_worker, "stop", None)) and stop.is_set():
            raise CancelledError
        yield item


def map_blocks(work: Callable[[Block], Result], blocks: Sequence[Block], device: torch.device) -> list[Result]:
    return list(tracked(stream_blocks(work, blocks, device), len(blocks)))


def fill_rows(out: Tensor, work: Callable[[slice], Tensor], row_bytes: int) -> Tensor:
    """Set `out[rows] = work(rows)`, block by block. `row_bytes` is the scratch memory that one row needs."""

    def fill(rows: slice) -> None:
        out[rows] = work(rows)

    map_blocks(fill, slices(len(out), block_rows(row_bytes, out.device)), out.device)
    return out


def batches(items: Iterable[Block], size: Callable[[Block], float], most: float) -> Iterator[list[Block]]:
    """Consecutive items, until their sizes add up to `most`."""
    batch: list[Block] = []
    total = 0.0
    for item in items:
        batch.append(item)
        total += size(item)
        if total >= most:
            yield batch
            batch, total = [], 0.0
    if batch:
        yield batch


def _work_alone(stop: threading.Event) -> None:
    _worker.stop = stop
    torch.get_num_threads()  # a thread's first call resets its count, so it has to come first
    torch.set_num_threads(1)
