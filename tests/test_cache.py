import errno
import os
import pickle
import sys
import threading
from itertools import accumulate, count, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
from builders import runner_in, seeds
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd.records import Fragments, Gloss
from gpu_utd.runtime.blocks import slices, tasks_on_threads, until_stopped
from gpu_utd.runtime.cache import Shard, digest
from gpu_utd.runtime.files import file_stamp
from gpu_utd.runtime.graph import Graph, stage
from gpu_utd.runtime.progress import Stopwatch
from gpu_utd.settings import Grid
from gpu_utd.steps import Sizes, Step, computed, unsplit

CPU, KEY = torch.device("cpu"), "0" * 32


def in_parts(whole, sizes):
    edges = list(accumulate(sizes, initial=0))
    tasks = [slice(low, high, number) for number, (low, high) in enumerate(pairwise(edges))]
    return Step("rows", lambda rows: whole[rows.start : rows.stop].clone(), (), tasks)


def stored(whole, sizes, folder, capacity=1e9):
    runner = runner_in(Path(folder))
    runner.maps.capacity = capacity
    return runner.keep(f"all-{KEY}", lambda: in_parts(whole, sizes))


@given(st.lists(st.integers(0, 9), max_size=5).map(lambda sizes: [*sizes, 3]), seeds, st.sampled_from([0, 100, 1e9]))
def test_rows_on_disk_are_those_of_a_tensor(sizes, seed, capacity):
    random = torch.Generator().manual_seed(seed)
    whole = torch.randn(count := sum(sizes), 3, generator=random)
    index = torch.randint(-count, count, (seed % 7, 4), generator=random)
    low, high = torch.randint(-count - 2, count + 2, (2,), generator=random).tolist()
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        on_disk = stored(whole, sizes, folder, capacity)
        for rows in (on_disk, pickle.loads(pickle.dumps(on_disk)), computed(in_parts(whole, sizes), CPU)):
            assert (rows.shape, rows.dtype, rows.device) == (whole.shape, whole.dtype, whole.device)
            for asked in (index, slice(low, high), slice(low, high, 2), whole[:, 0] > 0):
                assert torch.equal(rows[asked], whole[asked])
            assert torch.equal(rows.index_select(0, index[:, 0].int() % count), whole[index[:, 0]])
            assert torch.equal(rows.narrow(0, 1, count - 2)[index % (count - 2)], whole[1:-1][index % (count - 2)])
            for wrong in (
                torch.tensor([0, count]),
                torch.tensor([-count - 1]),
                torch.ones(count + 1, dtype=torch.bool),
            ):
                with pytest.raises(IndexError):
                    rows[wrong]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_only_as_many_files_are_mapped_as_fit(tmp_path):
    on_disk = stored(torch.zeros(1000, 10), [100] * 10, tmp_path, 3 * 4000)
    on_disk[torch.arange(1000)]
    assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == 3


def test_only_what_is_missing_or_has_any_byte_changed_is_made(tmp_path):
    def made(tasks, folder="a", earlier=None):
        done, runner = [], runner_in(tmp_path / folder, earlier)
        step = Step("n", lambda task: done.append(task) or torch.tensor([task] * 99_999), (), tasks)
        assert runner.keep(f"all-{KEY}", lambda: step)[:].unique().tolist() == tasks
        runner.cache.prune()
        return done

    assert made([1]) == [1]
    (shard,) = tmp_path.glob("a/n-*")
    assert made([1, 2, 3]) == [2, 3]
    for path in list(shard.iterdir()):
        for share in (0, 0.37, 0.99):
            damaged = bytearray(path.read_bytes())
            damaged[int(share * len(damaged))] ^= 1
            path.write_bytes(damaged)
            assert made([1, 2, 3]) == [1]
        path.unlink()
        assert made([1, 2, 3]) == [1]
    assert made([3, 4], "b", tmp_path / "a") == [4]
    assert made([3]) == [] and len(list(tmp_path.glob("a/n-*"))) == 1


def test_a_result_comes_back_as_it_was_and_names_no_other_code(tmp_path):
    fragments = Fragments(("é", "b"), np.arange(2), np.ones(2), np.ones(2))
    value = {1: (Gloss(0, "x", 0.5), None, b"\xff", Path("a b")), "fragments": fragments, "none": torch.ones(0, 3)}
    runner_in(tmp_path).keep(f"x-{KEY}", lambda: value)
    assert digest(runner_in(tmp_path).stored(f"x-{KEY}")) == digest(value)
    for name in ("os:system", "gpu_utd.__main__:main", "gpu_utd.discovery:discover"):
        with pytest.raises(ValueError, match="not a type of result"):
            Shard(tmp_path, {"class": name, "fields": []}, {}).value(CPU)


def test_a_stage_is_made_again_just_when_something_that_it_reads_changes(tmp_path):
    made = []

    class Table(Graph):
        starts = stage("a", lambda step: made.append("starts") or torch.arange(0, 8, step), "grid.stride", kept=True)
        count = stage("a", len, "starts", by_value=True)
        last = stage("a", lambda *given: made.append("last") or sum(given), "count grid.max_length", kept=True)

    def run(*grid):
        made.clear()
        return Table(runner_in(tmp_path), Stopwatch(), grid=Grid(*grid)).last, *made

    assert run(4, 1, 10) == (12, "starts", "last")
    assert run(4, 2, 10) == (12,)
    assert run(4, 2, 20) == (22, "last")
    assert run(5, 2, 20) == (22, "starts")
    assert run(2, 2, 20) == (24, "starts", "last")


def test_a_full_disk_is_the_systems_own_error_and_leaves_no_file(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            stored(torch.zeros(1 << 20), [1 << 20], tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and not list(tmp_path.iterdir())


def test_shards_can_be_read_by_whoever_can_read_other_files(tmp_path):
    (plain := tmp_path / "plain").touch()
    stored(torch.zeros(1), [1], tmp_path)
    assert {path.stat().st_mode for path in tmp_path.glob("rows-*/*")} == {plain.stat().st_mode}


def test_a_file_changed_behind_its_old_size_and_date_has_a_new_stamp(tmp_path):
    (path := tmp_path / "a.wav").write_text("one")
    before, status = file_stamp(path), path.stat()
    while path.stat().st_mtime_ns == status.st_mtime_ns:  # the clock may tick slowly
        path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_stamp(path) != before
    assert digest("a", "b") != digest("ab") and digest(torch.zeros(2, 3)) != digest(torch.zeros(3, 2))


@given(st.integers(1, 10**9), st.lists(st.integers(1, 20), min_size=1, max_size=9), st.integers(1, 30))
def test_tasks_cover_all_rows_and_can_keep_groups_whole(rows, sizes, size):
    tasks = Sizes().tasks(rows)
    assert [0, *(task.stop for task in tasks)] == [*(task.start for task in tasks), rows]
    group = torch.repeat_interleave(torch.tensor(sizes))
    parts = [group[part].unique().tolist() for part in unsplit(slices(len(group), size), group)]
    assert [each for part in parts for each in part] == list(range(len(sizes)))


@pytest.mark.skipif(torch.get_num_threads() < 2, reason="needs two threads")
def test_a_failed_task_stops_those_beside_it():
    started, threads = threading.Event(), torch.get_num_threads()

    def work(fails):
        if fails and started.wait():
            raise KeyError
        for _ in until_stopped(count()):
            started.set()

    with pytest.raises(KeyError):
        list(tasks_on_threads(work, [1, 1], 2, CPU))
    assert torch.get_num_threads() == threads
