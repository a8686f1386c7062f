"""The settings of `train`, the limits of `query`, and what a run may use."""

import re
from dataclasses import dataclass

from gpu_utd.errors import require

QUERY_COUNT = 20
MOST = 1000
SHORTEST, LONGEST = 0.05, 3.0  # seconds


ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})")


@dataclass(frozen=True)
class Training:
    """Rounds of finding pairs and learning from them."""

    rounds: int = 4  # at most
    steps: int | None = None  # in a round; None takes a number that grows with the amount of speech
    least_gain: float = 0.1  # share by which a round must lower the held-out loss for another to follow
    learning_rate: float = 4e-3
    seed: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.rounds <= 100, "training.rounds", self.rounds, "from 1 to 100")
        require(self.steps is None or self.steps >= 1, "training.steps", self.steps, "1 or more")
        require(0 <= self.least_gain < 1, "training.least_gain", self.least_gain, "0 or more and below 1")
        require(0 < self.learning_rate <= 1, "training.learning_rate", self.learning_rate, "above 0 and at most 1")
        require(0 <= self.seed < 2**32, "training.seed", self.seed, "0 or more and below 2**32")


def check_query(onset: float, offset: float, count: int) -> None:
    require(onset >= 0, "onset", onset, "0 or more, in seconds")
    rule = f"from {SHORTEST} to {LONGEST:g} seconds after onset ({onset:g})"
    require(SHORTEST <= round(offset - onset, 6) <= LONGEST, "offset", offset, rule)
    require(1 <= count <= MOST, "count", count, f"from 1 to {MOST:,}")


def check_cluster(cluster: str) -> None:
    address = ADDRESS.fullmatch(cluster)
    known = 0 < int(address["port"]) < 1 << 16 if address else re.fullmatch("local|auto|[1-9][0-9]*", cluster)
    require(known, "cluster", cluster, "local, a number of workers, auto or HOST:PORT")


def check_memory(key: str, gigabytes: float | None) -> None:
    require(gigabytes is None or 0 < gigabytes < 1e5, key, gigabytes, "a number of GB above 0")


def without_resources(config: dict) -> dict:
    return {key: value for key, value in config.items() if key not in ("memory", "gpu_memory", "cluster")}
