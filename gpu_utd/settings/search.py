"""The choices of search."""

import re
from dataclasses import dataclass

from gpu_utd.errors import require


@dataclass(frozen=True)
class Auto:
    """The fastest search for the method, the device and the number of segments."""


@dataclass(frozen=True)
class Exact:
    """Every segment against every other."""


@dataclass(frozen=True)
class Cells:
    """Each segment against its nearest k-means cells."""

    probes: int = 16

    def __post_init__(self) -> None:
        require(self.probes >= 1, "search.probes", self.probes, "1 or more")


@dataclass(frozen=True)
class Sweep(Cells):
    """Cells for one segment in eight, then sweeps along time that spread and improve their matches. On the CPU."""

    probes: int = 2
    sweeps: int = 4
    spare: int = 0  # matches that a segment holds beyond k while it is searched, and follows beyond its best four

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.sweeps <= 100, "search.sweeps", self.sweeps, "from 1 to 100")
        require(0 <= self.spare <= 12, "search.spare", self.spare, "from 0 to 12")


@dataclass(frozen=True)
class Faiss:
    """FAISS, exact or through any index."""

    index: str = "Flat"  # an index factory string
    parameters: str = ""  # for that index, such as nprobe=16

    def __post_init__(self) -> None:
        # FAISS checks the rest itself. These would end the process, or find nothing and say nothing.
        hollow = re.search(r"(IVF|NSG|PQ|PCA[RW]*)0+(?!\d)|HNSW0*[01](?!\d)", self.index)
        require(not hollow, "search.index", self.index, "an index of 1 or more parts, and 2 or more links for HNSW")
        for name, value in re.findall(r"(nprobe|efSearch|efConstruction|k_factor\w*)=(-?\d+)", self.parameters):
            require(int(value) >= 1, f"{name} in search.parameters", value, "1 or more")


Search = Auto | Exact | Cells | Sweep | Faiss
