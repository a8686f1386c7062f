"""The choices for each stage after the features."""

import re
from dataclasses import dataclass
from typing import ClassVar

from gpu_utd.errors import require


@dataclass(frozen=True)
class Grid:
    """A segment every `stride` frames, with lengths that grow in the same step. A frame is 10 ms."""

    stride: int = 4
    min_length: int = 20
    max_length: int = 50

    def __post_init__(self) -> None:
        require(self.stride >= 1, "segments.stride", self.stride, "1 frame or more")
        _check_lengths(self.min_length, self.max_length)


@dataclass(frozen=True)
class Syllables:
    """Segments that start and end at the edges of syllable-like units in the amplitude envelope."""

    frequency: float = 10.0  # Hz, of the oscillator that follows the envelope; a higher one finds more edges
    min_gap: int = 6  # frames between two edges
    min_length: int = 20
    max_length: int = 56

    def __post_init__(self) -> None:
        require(4 <= self.frequency <= 50, "segments.frequency", self.frequency, "from 4 to 50 Hz")
        require(2 <= self.min_gap <= 100, "segments.min_gap", self.min_gap, "from 2 to 100 frames")
        _check_lengths(self.min_length, self.max_length)


def _check_lengths(shortest: int, longest: int) -> None:
    require(shortest >= 1, "segments.min_length", shortest, "1 frame or more")
    rule = f"from segments.min_length ({shortest}) to 1,000 frames"
    require(shortest <= longest <= 1000, "segments.max_length", longest, rule)


Segmenting = Grid | Syllables


@dataclass(frozen=True)
class Auto:
    """The method's own rescoring, or the fastest search for the method, the device and the number of segments."""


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
    sweeps: int = 3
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


@dataclass(frozen=True)
class Agreement:
    """Pairs rise when their translations share a rare word that goes with that very part of both utterances."""

    weight: float = 1.0  # of the translations against the sound
    stop_words: str | None = None  # a file of words to ignore; common words count for little without one

    def __post_init__(self) -> None:
        require(0 <= self.weight <= 100, "rescoring.weight", self.weight, "from 0 to 100")


@dataclass(frozen=True)
class Bansal:
    """Bansal et al. 2017: a mix of the DTW score and the Jaccard similarity of the translations' content words."""

    stop_words: str  # a file of the translations' function words
    alpha: float = 0.4

    def __post_init__(self) -> None:
        require(0 <= self.alpha <= 1, "rescoring.alpha", self.alpha, "from 0 to 1")


@dataclass(frozen=True)
class NONE:
    """The acoustic ranking stands. In capitals because `None` is taken."""


Rescoring = Auto | Agreement | Bansal | NONE


@dataclass(frozen=True)
class Lexicon:
    """All the speech is cut into words, and those are clustered into terms."""

    likeness: float = 0.85  # that the occurrences of a term have on average: 0 is chance, and 1 far above it
    word_seconds: float | None = None  # the median length of a word; None measures it

    def __post_init__(self) -> None:
        require(0 < self.likeness <= 2, "lexicon.likeness", self.likeness, "above 0 and at most 2")
        known = self.word_seconds is None or 0.1 <= self.word_seconds <= 1
        require(known, "lexicon.word_seconds", self.word_seconds, "from 0.1 to 1 s, or null")


@dataclass(frozen=True)
class Default:
    """Whitened embeddings, and one ranking of the whole corpus by all the evidence for each pair."""

    k: int = 8  # neighbours of each segment, each from another place
    components: int = 128  # numbers in a whitened embedding
    coverage: float = 0.9  # share of the speech that pairs.tsv goes deep enough to cover
    across_speakers: bool = False  # match each speaker with the others only

    cmvn: ClassVar[str] = "recording"
    rows: ClassVar[int] = 12
    distinct: ClassVar[bool] = True
    rescoring: ClassVar[Rescoring] = Agreement()

    def __post_init__(self) -> None:
        require(2 <= self.k <= 64, "method.k", self.k, "from 2 to 64")
        require(self.components >= 1, "method.components", self.components, "1 or more")
        require(0 < self.coverage <= 1, "method.coverage", self.coverage, "above 0 and at most 1")


@dataclass(frozen=True)
class Paper:
    """Thual et al. 2018. A method is a bundle of choices: its settings, and after them those that it fixes."""

    k: int = 200
    delta: float = 2.0  # percent of each recording's neighbours that are kept
    self_overlap: float = 0.5
    pair_overlap: float = 0.5

    cmvn: ClassVar[str] = "speaker"  # frames are normalised for each speaker,
    rows: ClassVar[int] = 20  # segments are downsampled to this many rows
    components: ClassVar[None] = None  # and not whitened,
    distinct: ClassVar[bool] = False  # their true neighbours are found, overlapping or not,
    across_speakers: ClassVar[bool] = False  # among all speakers,
    rescoring: ClassVar[Rescoring] = NONE()  # and the pairs selected from those are ranked by sound alone

    def __post_init__(self) -> None:
        require(self.k >= 1, "method.k", self.k, "1 or more")
        require(0 < self.delta <= 100, "method.delta", self.delta, "a percentage above 0 and at most 100")
        require(0 <= self.self_overlap < 1, "method.self_overlap", self.self_overlap, "0 or more and below 1")
        require(0 <= self.pair_overlap < 1, "method.pair_overlap", self.pair_overlap, "0 or more and below 1")


Method = Default | Paper
