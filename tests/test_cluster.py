import errno
import ipaddress
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from builders import folder_of, results_of

from gpu_utd import Settings, discover
from gpu_utd.errors import InputError, SettingError, UtdError
from gpu_utd.features import raw
from gpu_utd.settings import Sweep
from gpu_utd.settings.commands import check_cluster
from gpu_utd.shards.cluster import PRIVATE, ray_workers, start_head

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # or each worker would import pytest and torch

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def meet(folder, name):
    """Returns once two names have come, which takes two workers."""
    (folder / f"{name}.came").touch()
    wait_until(lambda: len(list(folder.glob("*.came"))) >= 2)


def finish(workers, work, tasks, task_bytes=0):
    return len(list(workers.run(work, tasks, task_bytes)))


def head_of(parent):
    [head] = [child for child in psutil.Process(parent).children() if "ray_head.py" in " ".join(child.cmdline())]
    return head


def living(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class Loaded:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class TestOwnRay:
    @pytest.fixture(scope="class")
    @classmethod
    def workers(cls, tmp_path_factory):
        before = dict(os.environ).keys()
        with ray_workers("2", CPU, tmp_path_factory.mktemp("cache")) as workers:
            yield workers
            head = head_of(os.getpid())
            processes, late = [head, *head.children(recursive=True)], workers.run(print, [0], 0)
        assert not ray.is_initialized()
        assert os.environ.keys() == before
        wait_until(lambda: not any(map(living, processes)))
        with pytest.raises(RuntimeError, match="closed"):
            next(late)

    def test_both_workers_take_tasks_and_load_the_work_once_a_run(self, workers, tmp_path):
        def load(folder, weights):
            with (folder / "loads").open("a") as log:
                print(os.getpid(), file=log)

            def work(task):
                meet(folder, os.getpid())
                threads = torch.get_num_threads(), os.environ["OMP_WAIT_POLICY"]
                (folder / f"{task}.out").write_text(f"{weights[task]:.0f} {threads}")

            return work

        loads = []
        for folder in (tmp_path / "first", tmp_path / "second"):
            folder.mkdir()
            assert finish(workers, Loaded(load, folder, torch.arange(5e6)), range(8)) == 8
            assert [(folder / f"{n}.out").read_text() for n in range(8)] == [f"{n} (1, 'PASSIVE')" for n in range(8)]
            loads.append(sorted((folder / "loads").read_text().split()))
        assert loads[0] == loads[1] == sorted(set(loads[0]))
        assert len(loads[0]) == 2
        assert workers.description == "2 Ray workers"

    def test_a_killed_worker_changes_no_file_and_prints_nothing(self, workers, tmp_path, monkeypatch, capfd):
        def run_dying_once(work, tasks, task_bytes):
            def dying(job):
                stage = job[1].name.partition("-")[0]
                (tmp_path / f"{os.getpid()}.worked").touch()
                if stage == "pass3" and job[0].start and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                work(job)

            return run(dying, tasks, task_bytes)

        monkeypatch.setitem(raw.BATCH_SECONDS, "cpu", 15)
        monkeypatch.setattr("gpu_utd.shards.sizes.FEWEST_ROWS", 2**11)
        monkeypatch.setattr("gpu_utd.shards.sizes.STEP", 2**9)
        field = folder_of(tmp_path / "field", 10)
        settings = Settings(search=Sweep(), device="cpu")
        alone, run = discover(field, settings, out=tmp_path / "alone/run"), workers.run
        monkeypatch.setattr(workers, "run", run_dying_once)
        monkeypatch.setattr("gpu_utd.shards.cluster.ray_workers", lambda *_: nullcontext(workers))
        shared = discover(field, replace(settings, cluster="2"), out=tmp_path / "shared/run")
        assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("*.worked"))) >= 2
        assert len(alone.pairs) > 100 and shared.ran["hardware"] == "2 Ray workers"
        assert results_of(tmp_path / "shared/run") == results_of(tmp_path / "alone/run")
        assert capfd.readouterr() == ("", "")

    def test_workers_have_our_folder_and_modules(self, workers, tmp_path, monkeypatch):
        (tmp_path / "lib").mkdir()
        (tmp_path / "lib/my_own_module.py").write_text("def work(task): open(task, 'w').close()")
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend("lib")
        finish(workers, __import__("my_own_module").work, ["relative"])
        assert (tmp_path / "relative").exists()

    @pytest.mark.parametrize(
        "error",
        [InputError("a.wav is empty"), OSError(errno.ENOSPC, "No space left on device", "shard"), MemoryError()],
        ids=repr,
    )
    def test_an_error_comes_back_plain_and_is_not_retried(self, workers, tmp_path, error):
        def work(_):
            with (tmp_path / "tries").open("a") as log:
                log.write("x")
            raise error

        with pytest.raises(type(error)) as caught:
            finish(workers, work, [0])
        assert (type(caught.value), str(caught.value)) == (type(error), str(error))
        assert (tmp_path / "tries").read_text() == "x"

    def test_a_bug_keeps_its_traceback(self, workers):
        with pytest.raises(ZeroDivisionError, match=r"test_cluster\.py"):
            finish(workers, lambda task: 1 / task, [0])

    def test_a_task_too_large_for_any_node(self, workers):
        with pytest.raises(SettingError, match=r"no node .* 1,000,000\.0 GB"):
            finish(workers, print, [0], 10**15)

    def test_it_is_private(self, workers):
        finish(workers, print, [0])
        processes = [psutil.Process(), *head_of(os.getpid()).children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 5
        hosts = {ipaddress.ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end}
        assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
        [raylet] = [process for process in processes if process.name() == "raylet"]
        assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
        logs = {path.name for path in Path(ray._private.worker._global_node.get_logs_dir_path()).iterdir()}
        assert "raylet.out" in logs
        assert not any(name.startswith("dashboard.") for name in logs)  # the process that makes usage reports

    def test_it_needs_its_token(self, workers):
        finish(workers, print, [0])
        code = f"import ray; ray._raylet.GcsClient(address={ray.get_runtime_context().gcs_address!r})"
        env = {**os.environ, "RAY_AUTH_TOKEN": "another"}
        stranger = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        assert "AuthenticationError" in stranger.stderr

    def test_a_ray_that_is_in_use_is_joined_and_left_running(self, workers, tmp_path):
        finish(workers, print, [0])
        with ray_workers("auto", CPU, tmp_path) as joined:
            assert joined.description == "2 Ray workers on 1 node"
        assert finish(workers, print, [0]) == 1
        with pytest.raises(SettingError, match=r"no node .* a GPU"), ray_workers("auto", CUDA, tmp_path):
            pass
        with pytest.raises(SettingError, match="already uses Ray"), ray_workers("local", CPU, tmp_path):
            pass


class TestJoining:
    @pytest.fixture(scope="class")
    @classmethod
    def address(cls):
        """A head on loopback that claims two GPUs."""
        variables = {**PRIVATE, "RAY_AUTH_TOKEN": secrets.token_hex()}
        with start_head(2, 2, [], variables) as head, pytest.MonkeyPatch.context() as patch:
            for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN"):
                patch.setenv(name, variables[name])
            yield head.stdout.readline().strip()

    def test_each_worker_has_one_gpu_and_a_node_takes_what_fits(self, address, tmp_path):
        def note(task):
            (tmp_path / f"{task}.gpu").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
            time.sleep(0.05)

        def hang(task):
            (tmp_path / f"{task}.pid").write_text(str(os.getpid()))
            meet(tmp_path / "hang", task)
            time.sleep(task * 600)

        (tmp_path / "hang").mkdir()
        with ray_workers(address, CUDA, tmp_path) as workers:
            finish(workers, lambda _: meet(tmp_path, os.environ["CUDA_VISIBLE_DEVICES"]), range(2))
            assert {path.stem for path in tmp_path.glob("*.came")} == {"0", "1"}
            assert finish(workers, note, range(6), int(ray.cluster_resources()["memory"] * 0.6)) == 6
            assert len({path.read_text() for path in tmp_path.glob("*.gpu")}) == 1
            run = workers.run(hang, range(2), 0)
            next(run)
            hanging = psutil.Process(int((tmp_path / "1.pid").read_text()))
            with pytest.raises(KeyboardInterrupt):
                run.throw(KeyboardInterrupt)
            wait_until(lambda: not living(hanging))
        assert not ray.is_initialized()

    def test_retries_are_bounded(self, address, tmp_path, monkeypatch):
        def die():
            (tmp_path / str(os.getpid())).touch()
            os._exit(1)

        monkeypatch.setattr("gpu_utd.shards.ray_pool.ATTEMPTS", 2)
        with ray_workers(address, CPU, tmp_path) as workers, pytest.raises(UtdError, match="lost its worker 2 times"):
            finish(workers, Loaded(die), [0])
        assert len(list(tmp_path.iterdir())) == 2

    def test_a_node_with_other_code(self, address, tmp_path, monkeypatch):
        (tmp_path / "gpu_utd").mkdir()
        (tmp_path / "gpu_utd/__init__.py").touch()
        monkeypatch.syspath_prepend(tmp_path)  # we have imported ours already, and a node has not
        with ray_workers(address, CPU, tmp_path) as workers, pytest.raises(SettingError, match="the same gpu_utd"):
            finish(workers, print, [0])

    @pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
    def test_a_node_with_another_folder_of_that_name(self, address, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        with ray_workers(address, CPU, Path("/proc/self/cwd")) as workers, pytest.raises(SettingError, match="not see"):
            finish(workers, print, [0])

    def test_the_wrong_token(self, address, tmp_path, monkeypatch, capfd):
        monkeypatch.setenv("RAY_AUTH_TOKEN", "another")
        with pytest.raises(SettingError, match=r"could not be joined: .*token"), ray_workers(address, CPU, tmp_path):
            pass
        assert capfd.readouterr() == ("", "")


DRIVER = """
import pathlib, sys, time, types
from gpu_utd.shards import cluster
start = cluster.start_head
cluster.start_head = lambda workers, gpus, _, variables: start(workers, gpus, [], variables)  # with no torch
folder = pathlib.Path(sys.argv[1])
with cluster.ray_workers("1", types.SimpleNamespace(type="cpu"), folder) as workers:
    list(workers.run(lambda _: ((folder / "working").touch(), time.sleep(600)), [0], 0))
"""


def test_nothing_outlives_a_killed_driver(tmp_path):
    long = tmp_path / ("too-long-for-a-socket" * 5)
    long.mkdir()
    command, env = [sys.executable, "-c", DRIVER, tmp_path], {**os.environ, "TMPDIR": str(long)}
    with subprocess.Popen(command, env=env, cwd=Path(__file__).parents[1]) as driver:
        try:
            wait_until(lambda: (tmp_path / "working").exists() or driver.poll() is not None)
            processes = psutil.Process(driver.pid).children(recursive=True)
            [files] = [Path(w.partition("=")[2]) for p in processes for w in p.cmdline() if w.startswith("--temp_dir=")]
            assert files.is_dir()
        finally:
            driver.kill()
    wait_until(lambda: not any(map(living, processes)))
    assert not files.exists()


@pytest.mark.parametrize("cluster", ["", "0", "-1", "2.5", "²", "two", "head", "head:", "head:99999", "ray://head:1"])
def test_a_setting_that_means_nothing(cluster):
    with pytest.raises(SettingError, match="it must be local, a number of workers, auto or HOST:PORT"):
        check_cluster(cluster)


@pytest.mark.parametrize(
    ("cluster", "device", "message"), [("3", "cuda", "torch finds 2"), ("local", "cuda:1", "CUDA_VISIBLE_DEVICES")]
)
def test_gpus_that_workers_cannot_have(cluster, device, message, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(SettingError, match=message), ray_workers(cluster, torch.device(device), tmp_path):
        pass


def test_a_cluster_that_is_not_there(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(SettingError, match=r"could not be joined: .*refused"), ray_workers(address, CPU, tmp_path):
            pass
