import errno
import ipaddress
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cloudpickle
import psutil
import pytest
import torch
from builders import folder_of, results_of

from gpu_utd import Settings, discover
from gpu_utd.errors import InputError, SettingError, UtdError
from gpu_utd.runtime.executors import local_workers
from gpu_utd.runtime.ray import ray_workers
from gpu_utd.settings import Sweep
from gpu_utd.settings.commands import check_cluster

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # or each worker would import pytest

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback, in place of the route to a public DNS server
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback ports
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}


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
    return len(list(workers.run(lambda: work, tasks, task_bytes)))


def living(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class TestProcesses:
    @pytest.fixture(scope="class")
    @classmethod
    def workers(cls, tmp_path_factory):
        with local_workers("2", CPU, tmp_path_factory.mktemp("cache")) as workers:
            yield workers

    def test_both_workers_take_tasks_and_prepare_once_a_run(self, workers, tmp_path):
        def prepare():
            with (folder / "loads").open("a") as log:
                print(os.getpid(), file=log)

            def work(task):
                meet(folder, os.getpid())
                threads = torch.get_num_threads(), os.environ["OMP_WAIT_POLICY"]
                (folder / f"{task}.out").write_text(f"{weights[task]:.0f} {threads}")

            return work

        loads, weights = [], torch.arange(5e6)
        for folder in (tmp_path / "first", tmp_path / "second"):
            folder.mkdir()
            assert len(list(workers.run(prepare, range(8)))) == 8
            assert [(folder / f"{n}.out").read_text() for n in range(8)] == [f"{n} (1, 'PASSIVE')" for n in range(8)]
            loads.append(sorted((folder / "loads").read_text().split()))
        assert loads[0] == loads[1] == sorted(set(loads[0])) and len(loads[0]) == 2

    def test_a_killed_worker_changes_no_file_and_prints_nothing(
        self, workers, small_shards, tmp_path, monkeypatch, capfd
    ):
        def run_dying_once(prepare, tasks, task_bytes):
            def dying(work, job):
                (tmp_path / f"{os.getpid()}.worked").touch()
                if job[0].startswith("pass3") and job[1].start and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    psutil.Process().kill()
                work(job)

            return run(lambda: partial(dying, prepare()), tasks, task_bytes)

        field = folder_of(tmp_path / "field", 10)
        settings = Settings(search=Sweep(), device="cpu")
        alone, run = discover(field, settings, out=tmp_path / "alone/run"), workers.run
        monkeypatch.setattr(workers, "run", run_dying_once)
        monkeypatch.setattr("gpu_utd.discovery.local_workers", lambda *_: nullcontext(workers))
        shared = discover(field, replace(settings, cluster="2"), out=tmp_path / "shared/run")
        assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("*.worked"))) >= 2
        assert len(alone.pairs) > 100 and shared.ran["hardware"] == "2 workers"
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
        with pytest.raises(ZeroDivisionError) as caught:
            finish(workers, lambda task: 1 / task, [0])
        assert "in <lambda>" in str(caught.value.__cause__)

    def test_retries_are_bounded(self, workers, tmp_path):
        def die(_):
            (tmp_path / str(os.getpid())).touch()
            os._exit(1)

        with pytest.raises(UtdError, match="lost its worker 2 times"):
            finish(replace(workers, attempts=2), die, [0])
        assert len(list(tmp_path.iterdir())) == 2


class TestRay:
    @pytest.fixture(scope="class")
    @classmethod
    def head(cls):
        with pytest.MonkeyPatch.context() as patch:
            assert "ray" not in sys.modules, "Ray reads its variables as it is imported"
            for name, value in PRIVATE.items():
                patch.setenv(name, value)
            pytest.importorskip("ray").cloudpickle.register_pickle_by_value(sys.modules[__name__])
            command = [sys.executable, "-P", Path(__file__).with_name("ray_head.py")]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, text=True, **pipes) as head:
                head.address = head.stdout.readline().strip()
                yield head

    def test_each_worker_has_a_gpu_a_node_takes_what_fits_and_all_stays_on_loopback(self, head, tmp_path):
        def note(task):
            (tmp_path / f"{task}.gpu").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
            time.sleep(0.05)

        def die_once(_):
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)

        def hang(task):
            (tmp_path / f"{task}.pid").write_text(str(os.getpid()))
            meet(tmp_path / "hang", task)
            time.sleep(task * 600)

        ray = sys.modules["ray"]
        (tmp_path / "hang").mkdir()
        with ray_workers(head.address, CUDA, tmp_path) as workers:
            assert workers.description == "2 Ray workers on 1 node"
            finish(workers, lambda _: meet(tmp_path, os.environ["CUDA_VISIBLE_DEVICES"]), range(2))
            assert {path.stem for path in tmp_path.glob("*.came")} == {"0", "1"}
            assert finish(workers, note, range(6), int(ray.cluster_resources()["memory"] * 0.6)) == 6
            assert len({path.read_text() for path in tmp_path.glob("*.gpu")}) == 1
            with pytest.raises(SettingError, match=r"no node .* 1,000,000\.0 GB"):
                finish(workers, print, [0], 10**15)
            assert finish(workers, die_once, [0]) == 1

            processes = [psutil.Process(), *psutil.Process(head.pid).children(recursive=True)]
            sockets = [each for process in filter(living, processes) for each in process.net_connections()]
            hosts = {ipaddress.ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end}
            assert len(sockets) >= 5
            assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
            assert not any("dashboard.py" in " ".join(process.cmdline()) for process in filter(living, processes))

            run = workers.run(lambda: hang, range(2))
            next(run)
            hanging = psutil.Process(int((tmp_path / "1.pid").read_text()))
            with pytest.raises(KeyboardInterrupt):
                run.throw(KeyboardInterrupt)
            wait_until(lambda: not living(hanging))
        assert not ray.is_initialized()

    def test_a_program_keeps_its_own_ray_and_a_node_with_other_code_is_named(self, head, tmp_path, monkeypatch):
        (tmp_path / "gpu_utd").mkdir()
        (tmp_path / "gpu_utd/__init__.py").touch()
        (tmp_path / "gpu_utd/package.py").write_text("def source_digest(): return 'another'")
        monkeypatch.syspath_prepend(tmp_path)  # we have imported ours already, and a node has not
        with (ray := sys.modules["ray"]).init(head.address, log_to_driver=False):
            with pytest.raises(SettingError, match="the same gpu_utd"), ray_workers("auto", CPU, tmp_path):
                pass
            assert ray.is_initialized()

    @pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
    def test_a_node_with_another_folder_of_that_name(self, head, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        with pytest.raises(SettingError, match="not see"), ray_workers(head.address, CPU, Path("/proc/self/cwd")):
            pass

    def test_a_cluster_that_is_not_there(self, head, tmp_path):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{deaf.getsockname()[1]}"
            with (
                pytest.raises(SettingError, match=r"could not be joined: .*refused"),
                ray_workers(address, CPU, tmp_path),
            ):
                pass


DRIVER = """
import pathlib, sys, time, torch
from gpu_utd.runtime.executors import local_workers
folder = pathlib.Path(sys.argv[1])
with local_workers("1", torch.device("cpu"), folder) as workers:
    list(workers.run(lambda: lambda _: ((folder / "working").touch(), time.sleep(600)), [0]))
"""


def test_no_worker_outlives_a_killed_command(tmp_path):
    with subprocess.Popen([sys.executable, "-c", DRIVER, tmp_path], cwd=Path(__file__).parents[1]) as driver:
        try:
            wait_until(lambda: (tmp_path / "working").exists() or driver.poll() is not None)
            processes = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    assert processes
    wait_until(lambda: not any(map(living, processes)))


@pytest.mark.parametrize("cluster", ["", "0", "-1", "2.5", "²", "two", "head", "head:", "head:99999", "ray://head:1"])
def test_a_setting_that_means_nothing(cluster):
    with pytest.raises(SettingError, match="it must be local, a number of workers, auto or HOST:PORT"):
        check_cluster(cluster)


@pytest.mark.parametrize(
    ("cluster", "device", "message"), [("3", "cuda", "torch finds 2"), ("local", "cuda:1", "CUDA_VISIBLE_DEVICES")]
)
def test_gpus_that_workers_cannot_have(cluster, device, message, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("gpu_utd.discovery.checked_device", lambda _: torch.device(device))
    with pytest.raises(SettingError, match=message):
        discover(tmp_path, Settings(cluster=cluster), out=tmp_path / "run")
