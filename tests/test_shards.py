import errno
import os
import pickle
import resource
import threading
from itertools import accumulate, count, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch
from builders import seeds
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd.runtime.blocks import slices, until_stopped
from gpu_utd.shards.disk import Maps, rows_within
from gpu_utd.shards.keys import digest, file_stamp
from gpu_utd.shards.local import side_by_side
from gpu_utd.shards.sizes import row_tasks, unsplit
from gpu_utd.shards.store import Store


def stored(whole, sizes, store):
    edges = list(accumulate(sizes, initial=0))
    tasks = [slice(low, high, number) for number, (low, high) in enumerate(pairwise(edges))]
    return store.make("rows", tasks, lambda: lambda rows: {"x": whole[rows.start : rows.stop].clone()})["x"]


@given(st.lists(st.integers(0, 9), max_size=5).map(lambda sizes: [*sizes, 3]), seeds, st.sampled_from([0, 100, 1e9]))
def test_a_tensor_on_disk_gives_the_rows_of_one_in_memory(sizes, seed, capacity):
    random = torch.Generator().manual_seed(seed)
    whole = torch.randn(sum(sizes), 3, generator=random)
    rows = torch.randint(-1, len(whole), (seed % 7, 4), generator=random)
    part = slice(*torch.randint(len(whole) + 2, (2,), generator=random).tolist())
    with TemporaryDirectory() as folder:
        on_disk = stored(whole, sizes, Store(Path(folder), maps=Maps(capacity)))
        for tensor in (on_disk, pickle.loads(pickle.dumps(on_disk)), stored(whole, sizes, Store())):
            assert (tensor.shape, tensor.dtype, tensor.device) == (whole.shape, whole.dtype, whole.device)
            assert torch.equal(tensor[rows], whole[rows]) and torch.equal(tensor[part], whole[part])
            assert torch.equal(tensor.index_select(0, rows[:, 0].abs().int()), whole[rows[:, 0].abs()])
        ordered = stored(torch.arange(len(whole)) * 2, sizes, Store(Path(folder)).given("other"))
        assert rows_within(ordered, slice(1, 5)) == slice(1, 3)
        with pytest.raises(NotImplementedError, match="take some rows"):
            on_disk.sum()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_only_as_many_files_are_mapped_as_fit(tmp_path):
    on_disk = stored(torch.zeros(1000, 10), [100] * 10, Store(tmp_path, maps=Maps(3 * 4000)))
    on_disk[torch.arange(1000)]
    assert Path("/proc/self/maps").read_text().count(str(tmp_path)) == 3


def test_only_what_is_missing_damaged_or_given_other_facts_is_made(tmp_path):
    def made(store, tasks):
        done = []
        shards = store.make("n", tasks, lambda: lambda task: done.append(task) or {"x": torch.tensor([task] * 99)})
        assert shards["x"][:].unique().tolist() == tasks
        return done

    store = Store(tmp_path / "a")
    assert made(store, [1, 2]) == [1, 2]
    assert made(store, [1, 2, 3]) == [3]
    os.truncate(store.path("n", 2), 200)
    assert made(store, [1, 2, 3]) == [2]
    (path := store.path("n", 3)).write_bytes(path.read_bytes()[:-300] + bytes(300))
    assert made(store, [1, 2, 3]) == [3]
    assert made(store.given(torch.ones(2)), [1]) == made(store.given(torch.zeros(2)), [1]) == [1]
    assert made(Store(tmp_path / "b", earlier=store.folder), [3, 4]) == [4]
    later = Store(store.folder)
    assert made(later, [3]) == []
    later.prune()
    assert list(store.folder.iterdir()) == [store.path("n", 3)]


def test_a_full_disk_is_the_systems_own_error_and_leaves_no_file(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            Store(tmp_path).once("large", lambda: {"x": torch.zeros(1 << 20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and not list(tmp_path.iterdir())


def test_shards_can_be_read_by_whoever_can_read_other_files(tmp_path):
    (plain := tmp_path / "plain").touch()
    Store(tmp_path).once("shard", lambda: {"x": torch.zeros(1)})
    assert next(tmp_path.glob("shard-*")).stat().st_mode == plain.stat().st_mode


def test_a_file_changed_behind_its_old_size_and_date_has_a_new_stamp(tmp_path):
    (path := tmp_path / "a.wav").write_text("one")
    before, status = file_stamp(path), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the clock may tick slowly
        path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file_stamp(path) != before
    assert digest("a", "b") != digest("ab") and digest(torch.zeros(2, 3)) != digest(torch.zeros(3, 2))


@given(st.integers(1, 10**9), st.lists(st.integers(1, 20), min_size=1, max_size=9), st.integers(1, 30))
def test_tasks_cover_all_rows_and_can_keep_groups_whole(rows, sizes, size):
    tasks = row_tasks(rows, 2**21)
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
        list(side_by_side(work, [False, True], lambda _: 1, 2))
    assert torch.get_num_threads() == threads
