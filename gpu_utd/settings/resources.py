"""The settings that say only what a run may use."""

import re

from gpu_utd.errors import require

ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})")


def check_cluster(cluster: str) -> None:
    address = ADDRESS.fullmatch(cluster)
    known = 0 < int(address["port"]) < 1 << 16 if address else re.fullmatch("local|auto|[1-9][0-9]*", cluster)
    require(known, "cluster", cluster, "local, a number of workers, auto or HOST:PORT")


def check_memory(key: str, gigabytes: float | None) -> None:
    require(gigabytes is None or 0 < gigabytes < 1e5, key, gigabytes, "a number of GB above 0")


def without_resources(config: dict) -> dict:
    return {key: value for key, value in config.items() if key not in ("memory", "gpu_memory", "cluster")}
