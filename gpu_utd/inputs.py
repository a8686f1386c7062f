"""What the Python API takes as a corpus: a folder, a `Source`, a list of files, or waveforms or frames in memory."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import torch
from numpy.typing import NDArray

from gpu_utd.corpus.layouts import part, recordings_in
from gpu_utd.corpus.reading import read_corpus
from gpu_utd.corpus.recordings import files_under, nfc, split_suffix
from gpu_utd.corpus.source import Source
from gpu_utd.corpus.turns import merge_turns
from gpu_utd.errors import InputError, listed, require
from gpu_utd.features.precomputed import IN_MEMORY, checked_frames, mapped_frames
from gpu_utd.records import FRAME_FILES, SAMPLE_RATE, Corpus, Recording, Turn
from gpu_utd.settings import Precomputed, Settings

Array = torch.Tensor | NDArray
MOST_CHANNELS = 8
KINDS = "a folder, a Source, a list of files, waveforms by id, or Frames(...)"


@dataclass(frozen=True, eq=False, repr=False)
class Waveforms:
    """Recordings in memory, by id or in a list: (samples,), (channels, samples) or (samples, channels) each."""

    arrays: Mapping[str, Array] | Sequence[Array]
    rate: float = SAMPLE_RATE
    _: KW_ONLY
    speech: Mapping[str, Iterable[tuple[float, float]]] | None = None  # onsets and offsets in seconds
    speakers: Mapping[str, str] | None = None
    source: Source = Source()  # for speech, speakers, translations or gold that are in files


@dataclass(frozen=True, eq=False, repr=False)
class Frames:
    """Features in memory, by id or in a list: (frames, numbers) each. With no speech given, all of each is speech."""

    arrays: Mapping[str, Array] | Sequence[Array]
    rate: float  # frames a second
    _: KW_ONLY
    speech: Mapping[str, Iterable[tuple[float, float]]] | None = None
    speakers: Mapping[str, str] | None = None
    source: Source = Source()
    first_centre: float | None = None  # as in `settings.Precomputed`
    components: int = Precomputed.components


AnyCorpus = str | PathLike[str] | Source | Waveforms | Frames | Mapping[str, Array] | Sequence[Any]


@dataclass(frozen=True)
class Inputs:
    """A corpus, and the settings that it leaves."""

    source: Source
    settings: Settings
    files: dict[str, Path] | None = None
    held: Waveforms | Frames | None = None

    def read(self, **changes: Any) -> Corpus:
        """`changes` are to the source."""
        source, features = replace(self.source, **changes), self.settings.features
        if self.held is not None:
            return _in_memory(self.held, source)
        if self.files is None and isinstance(features, Precomputed) and _has_no_audio(source):
            return _from_frames(source, features)
        return read_corpus(source, self.files)


def given_corpus(corpus: AnyCorpus, settings: Settings) -> Inputs:
    require(isinstance(settings, Settings), "settings", _shown(settings), "a gpu_utd.Settings")
    if isinstance(corpus, str | PathLike):
        return Inputs(Source(os.fspath(corpus)), settings)
    if isinstance(corpus, Source):
        return Inputs(corpus, settings)
    if isinstance(corpus, Frames):
        require(isinstance(corpus.rate, Real), "rate", _shown(corpus.rate), "a number of frames a second")
        features = Precomputed(IN_MEMORY, corpus.rate, corpus.first_centre, components=corpus.components)
        return Inputs(corpus.source, replace(settings, features=features), held=corpus)
    if isinstance(corpus, Waveforms):
        require(isinstance(corpus.rate, Real) and corpus.rate >= 4000, "rate", _shown(corpus.rate), "4,000 Hz or more")
        return Inputs(corpus.source, settings, held=corpus)
    if isinstance(corpus, Mapping | torch.Tensor | np.ndarray):
        return given_corpus(Waveforms(corpus if isinstance(corpus, Mapping) else [corpus]), settings)
    require(isinstance(corpus, Iterable) and not isinstance(corpus, bytes), "corpus", _shown(corpus), KINDS)
    items: list[Any] = list(corpus)
    if items and all(isinstance(each, str | PathLike) for each in items):
        return _listed_files(items, settings)
    return given_corpus(Waveforms(items), settings)


def _listed_files(names: list[str | PathLike[str]], settings: Settings) -> Inputs:
    """Their ids are as in the folder that holds them all."""
    paths = list(dict.fromkeys(Path(os.path.abspath(Path(name).expanduser())) for name in names))  # noqa: PTH100
    if absent := [path for path in paths if not path.is_file()]:
        raise InputError(f"these are not files: {listed(absent)}")
    try:
        folder = Path(os.path.commonpath([path.parent for path in paths]))
    except ValueError:
        raise InputError("the files are on several drives; copy them to one") from None
    files: dict[str, Path] = {}
    for path in paths:
        if (other := files.setdefault(_id(path.relative_to(folder).as_posix()), path)) != path:
            raise InputError(f"{other} and {path} would have one id; leave one out")
    return Inputs(Source(audio=str(folder)), settings, dict(sorted(files.items())))


def _has_no_audio(source: Source) -> bool:
    return (audio := part(source, "audio")) is None or not recordings_in(source, audio)[0]


def _from_frames(source: Source, features: Precomputed) -> Corpus:
    folder = Path(features.folder).expanduser()
    if not (names := files_under(folder, FRAME_FILES)[0]):
        raise InputError(f"there is no audio, and features.folder, {folder}, holds no {' or '.join(FRAME_FILES)} files")
    corpus = read_corpus(source, {_id(name): folder / name for name in names})
    if unmarked := [each.id for each in corpus.recordings if each.speech is None]:
        raise InputError(
            f"with no audio, speech cannot be detected; set corpus.vad to the speech of {listed(unmarked)}"
        )

    def timed(each: Recording) -> Recording:
        frames = checked_frames(mapped_frames(each.path), each.path, each, features.rate)
        return replace(each, seconds=len(frames) / features.rate)

    return replace(corpus, recordings=tuple(map(timed, corpus.recordings)))


def _in_memory(held: Waveforms | Frames, source: Source) -> Corpus:
    rule = "a dict or a list of one tensor or array or more"
    require(isinstance(held.arrays, Mapping | Sequence) and len(held.arrays), "corpus", _shown(held.arrays), rule)
    items = held.arrays.items() if isinstance(held.arrays, Mapping) else enumerate(held.arrays)
    arrays, speech, speakers = (
        {nfc(str(id_)): value for id_, value in each}
        for each in (items, _items(held.speech, "speech"), _items(held.speakers, "speakers"))
    )
    if strangers := (speech.keys() | speakers.keys()) - arrays.keys():
        raise InputError(f"speech or speakers are given for {listed(sorted(strangers))}, which the corpus lacks")
    corpus = read_corpus(source, {id_: Path(f"{id_}.{IN_MEMORY}") for id_ in arrays})

    def filled(each: Recording) -> Recording:
        turns = _turns(each.id, speech[each.id]) if each.id in speech else each.speech
        each = replace(each, speaker=str(speakers[each.id]) if each.id in speakers else each.speaker, speech=turns)
        array = _floats(each.id, arrays[each.id])
        if isinstance(held, Waveforms):
            array = _mono(each.id, array, held.rate)
            return replace(each, array=array, seconds=len(array) / SAMPLE_RATE)
        array = np.asarray(checked_frames(array, Path(each.id), each, held.rate))
        return replace(each, array=array, seconds=len(array) / held.rate, speech=turns or (Turn(0.0, math.inf),))

    return replace(corpus, recordings=tuple(map(filled, corpus.recordings)))


def _items(mapping: Mapping | None, name: str) -> Iterable:
    require(mapping is None or isinstance(mapping, Mapping), name, _shown(mapping), "a dict by id")
    return (mapping or {}).items()


def _turns(id_: str, spans: Any) -> tuple[Turn, ...]:
    try:
        turns = [Turn(float(onset), float(offset)) for onset, offset in spans]
    except (TypeError, ValueError):
        turns = []
    if not turns or not all(0 <= turn.onset < turn.offset for turn in turns):
        raise InputError(f"the speech of {id_} must be one or more pairs of an onset and a later offset, in seconds")
    return merge_turns(turns)


def _floats(id_: str, array: object) -> NDArray[np.float32]:
    """On the host. Whole numbers are samples as a sound file holds them."""
    if isinstance(array, torch.Tensor):
        array = (array.detach().float() if array.is_floating_point() else array).cpu().numpy()
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fi":
        raise InputError(f"{id_} is {_shown(array)}; it must be a tensor or an array of real numbers")
    return (
        array.astype(np.float32) / np.float32(-np.iinfo(array.dtype).min)
        if array.dtype.kind == "i"
        else array.astype(np.float32, copy=False)
    )


def _mono(id_: str, samples: NDArray[np.float32], rate: float) -> NDArray[np.float32]:
    if samples.ndim == 2 and 0 < min(samples.shape) <= MOST_CHANNELS:
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    if samples.ndim != 1:
        raise InputError(f"{id_} has shape {samples.shape}, which is no waveform's; give features as Frames(..., rate)")
    if not np.isfinite(samples).all():
        raise InputError(f"{id_} has NaN or infinite samples")
    return np.ascontiguousarray(samples) if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


def _id(name: str) -> str:
    return nfc(split_suffix(name)[0])


def _shown(value: object) -> str:
    return repr(value) if value is None or isinstance(value, Real) else f"a {type(value).__name__}"
