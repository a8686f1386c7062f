"""Every setting and its default. Each class is one choice for one stage, and `conf/` names them for Hydra."""

import re
from dataclasses import asdict, dataclass, fields, is_dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

from gpu_utd.corpus.source import AUTO, Source
from gpu_utd.errors import SettingError, require
from gpu_utd.settings.commands import Training, check_cluster, check_memory
from gpu_utd.settings.embedding import Custom, Embedding, Gaussian, Model, Rnn, described_model
from gpu_utd.settings.features import Features, Plp, Precomputed, Pretrained, Whisper
from gpu_utd.settings.stages import (
    NONE,
    Agreement,
    Auto,
    Bansal,
    Cells,
    Default,
    Exact,
    Faiss,
    Grid,
    Lexicon,
    Method,
    Paper,
    Rescoring,
    Search,
    Segmenting,
    Sweep,
    Syllables,
)

__all__ = [
    "NONE",
    "Agreement",
    "Auto",
    "Bansal",
    "Cells",
    "Custom",
    "Default",
    "Exact",
    "Faiss",
    "Gaussian",
    "Grid",
    "Lexicon",
    "Paper",
    "Plp",
    "Precomputed",
    "Pretrained",
    "Rnn",
    "Settings",
    "Sweep",
    "Syllables",
    "Training",
    "Whisper",
]

PATH_KEYS = {
    *("root", "audio", "vad", "speakers", "translations", "phones", "words"),
    "folder",
    "model",
    "checkpoint",
    "stop_words",
}


@dataclass(frozen=True)
class Settings:
    method: Method = Default()
    features: Features = Plp()
    segments: Segmenting = Grid()
    embedding: Embedding = Gaussian()
    search: Search = Auto()
    rescoring: Rescoring = Auto()
    lexicon: Lexicon = Lexicon()
    segment: bool = False  # also cut all the speech into words
    device: str = "auto"
    kernels: str = "auto"  # on a GPU: on for our kernels, off for the portable code, auto for those proved on hardware
    memory: float | int | None = None  # GB on the host; None takes what is free
    gpu_memory: float | int | None = None  # the same on the card
    cluster: str | None = None  # Ray: local, a number of workers, auto or HOST:PORT

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kinds = getattr(self, field.name), get_args(field.type) or (field.type,)
            require(
                isinstance(value, kinds),
                field.name,
                repr(value),
                " or ".join(f"{kind.__name__}(...)" for kind in kinds),
            )
            for part in fields(value) if is_dataclass(value) else ():
                number = getattr(value, part.name)
                is_whole = isinstance(number, Integral) and number < 2**31
                require(
                    part.type is not int or is_whole, f"{field.name}.{part.name}", number, "a whole number below 2**31"
                )
        known = re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device)
        require(known, "device", self.device, "auto, cpu, cuda or cuda:N")
        require(self.kernels in ("auto", "on", "off"), "kernels", self.kernels, "auto, on or off")
        check_memory("memory", self.memory)
        check_memory("gpu_memory", self.gpu_memory)
        if self.cluster is not None:
            check_cluster(self.cluster)
        if not self.method.distinct and isinstance(self.search, Cells):
            raise SettingError("method=paper needs a segment's true neighbours: use search=faiss or search=exact")


def choice_name(choice: object) -> str:
    """The name of a stage's settings in `conf/` and on the command line."""
    return type(choice).__name__.lower()


def described(settings: Settings) -> dict:
    """The settings as plain values, each stage with the `name` of its choice."""

    def plain(value: Any) -> object:
        if isinstance(value, Custom | Model):
            return described_model(value)
        return {"name": choice_name(value), **with_full_paths(value)} if is_dataclass(value) else value

    return {key: plain(value) for key, value in vars(settings).items()}


def described_run(source: Source, settings: Settings) -> dict:
    return {"corpus": with_full_paths(source), **described(settings)}


def with_full_paths(choice: Any) -> dict:
    """A dataclass's fields, with its paths made to hold from any working directory."""
    values = asdict(choice)
    for key in PATH_KEYS & values.keys():
        if values[key] not in (None, "", AUTO) and (path := Path(values[key]).expanduser()).exists():
            values[key] = str(path.absolute())
    return values


def from_description(config: dict, model: Custom | Model | None = None) -> Settings:
    """Undo `described`. Anyone's model must be passed again, so that opening a run folder never runs code."""
    values = {}
    for field in fields(Settings):
        value = config.get(field.name, field.default)
        if field.name == "embedding" and model is not None:
            value = model
        elif isinstance(value, dict):
            kinds = {kind.__name__.lower(): kind for kind in get_args(field.type) or (field.type,)}
            if value["name"] not in kinds.keys() - {"custom"}:
                raise SettingError(
                    f"the run's {field.name} was {value.get('target')}; pass it again, as you did for the run"
                )
            value = kinds[value["name"]](**{key: each for key, each in value.items() if key != "name"})
        values[field.name] = value
    return Settings(**values)
