"""A program that keeps a Ray on loopback, with two cores and two pretended GPUs, while its standard input is open.

It prints Ray's address. Ray's public ways to start a head ask cloud metadata addresses where it is running, whatever
their settings, so this uses its private ones, and the test extra pins Ray's version.
"""

import os
import signal
import sys
import tempfile
from contextlib import suppress

STORE_BYTES = 256 << 20  # holds only the pickled work; Ray would take 30% of the memory
LONGEST_TEMPORARY_PATH = 70  # a socket's path may have 103 bytes
CONFIG = {
    "memory_monitor_refresh_ms": 0,  # it kills workers when other programs fill the machine
    "local_fs_capacity_threshold": 1,  # Ray would call a disk full at 95%
    "worker_niceness": 0,
    "worker_register_timeout_seconds": 600,  # many workers may import torch from a slow disk at once
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "event_stats": False,
}


def start(folder):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class PrivateNode(Node):
        def start_api_server(self, **_):
            """`ray.init` starts it even with the dashboard and usage reports off, and it asks which cloud this is."""

    parameters = RayParams(
        node_ip_address="127.0.0.1",
        num_cpus=2,
        num_gpus=2,
        resources={"TPU": 0},  # on finding one, Ray asks a metadata server about it
        object_store_memory=STORE_BYTES,
        temp_dir=folder,
        plasma_store_socket_name=f"{folder}/store",
        raylet_socket_name=f"{folder}/raylet",
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config=CONFIG,
    )
    return PrivateNode(parameters, head=True, shutdown_at_exit=False)


def kill_descendants() -> None:
    import psutil  # Ray brings it

    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    with suppress(ChildProcessError):
        while True:
            os.wait()


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMPORARY_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="gpu-utd-ray-", dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            node = start(folder)
            print(node.gcs_address, flush=True)
            sys.stdin.read()
        except Exception as error:
            print(repr(error), flush=True)
        finally:
            kill_descendants()


if __name__ == "__main__":
    main()
    os._exit(0)  # the parent is waiting, and Ray's own exit is slow
