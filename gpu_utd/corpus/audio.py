"""Mono 16 kHz samples of one file: through soundfile, or through PyAV for what soundfile cannot read right."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, groupby, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import soundfile
import soxr
from av.container import InputContainer

from gpu_utd.errors import InputError
from gpu_utd.records import SAMPLE_RATE, Samples

BLOCK = 1 << 18  # frames read at a time
PIECE = 60 * SAMPLE_RATE  # of a long recording, decoded side by side; never cut by the number of threads
ENDLESS = 1 << 40  # more samples than any recording has
LOWEST_RATE, HIGHEST_RATE = 4_000, 1_000_000
LEAST_BYTES = 100  # a second: an eighth of the leanest speech codecs, which leaves room for long digital silences
FREE_SECONDS = 600  # that a file may last beyond what its bytes could hold

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # `map`, or that of a pool of threads
LEFT_TO_PYAV = (soundfile.SoundFileError, EOFError, MemoryError)


def read_audio(
    path: Path, spans: Sequence[tuple[float, float]] = ((0.0, math.inf),), spread: Spread = map, piece: int = PIECE
) -> tuple[Samples, list[str]]:
    """A whole recording, zero outside the sorted, disjoint spans of seconds, and warnings about the file."""
    wanted = [(_sample(onset), _sample(offset)) for onset, offset in spans]
    with _named_errors(path):
        samples, faults = _read_pieces(path, wanted, spread, piece) or _read_container(path)
    for (_, gap_start), (gap_end, _) in zip([(0, 0), *wanted], [*wanted, (ENDLESS, ENDLESS)], strict=True):
        if (gap := samples[gap_start:gap_end]).any():  # zeros that were never written take no memory
            gap[:] = 0
    return samples, _warnings(path, faults)


def repaired(name: str, samples: Samples) -> tuple[Samples, list[str]]:
    """The same for mono samples that are in memory already. They are copied only if some are damaged."""
    mixer = Mixer()
    return mixer.mono(samples[:, None]), _warnings(name, mixer.faults)


def _warnings(name: object, faults: list[str]) -> list[str]:
    return [f"{name} is damaged ({faults[0]}); the rest of it was read"] if faults else []


def read_span(path: Path, onset: float, offset: float) -> Samples:
    """The samples of a span, cut at the ends of the recording, without decoding what comes before it."""
    first, last = _sample(onset), _sample(max(onset, offset))
    with _named_errors(path := Path(path)):
        with suppress(*LEFT_TO_PYAV), open_sound(path) as file:
            samples = np.zeros(max(min(last, _length(file)) - first, 0), np.float32)
            if len(samples):
                _fill(samples, file, Part(first, first + len(samples), Mixer()))
            return samples
        return _read_container(path, first / SAMPLE_RATE, last / SAMPLE_RATE)[0][: last - first]


def _sample(seconds: float) -> int:
    return round(min(max(seconds, 0.0) * SAMPLE_RATE, ENDLESS))


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        if not path.stat().st_size:
            raise InputError(f"{path} is empty")
        yield
    except (OSError, ValueError, av.FFmpegError) as error:  # PyAV raises ValueError for a codec that it lacks
        raise InputError(f"{path} is unreadable: {getattr(error, 'strerror', error)}") from error


def _longest(path: Path) -> float:
    """The most seconds that the file can be believed to hold."""
    return FREE_SECONDS + path.stat().st_size / LEAST_BYTES


# From any rate and number of channels to mono at 16 kHz

OVERLOAD = 8.0  # times full scale. Only a float can pass it: by damage, or in a file on the scale of integers.


class Mixer:
    """Unless signs are given, they come from all that has been read so far, so they settle with the first sound."""

    def __init__(self, signs: np.ndarray | int | None = None) -> None:
        self.signs = signs
        self.covariance = np.zeros((1, 1))
        self.faults: list[str] = []

    def mono(self, block: Samples) -> Samples:
        """The mean of the channels, (frames, channels) to (frames,), with inverted ones turned so that none cancels."""
        usual = block.min(initial=0) > -OVERLOAD and block.max(initial=0) < OVERLOAD
        if not usual and (damaged := _damaged(block)).any():
            block = np.where(damaged[:, None], np.float32(0), block)
            self.faults.append("some samples are far out of range")
        if (channels := block.shape[1]) == 1:
            return block[:, 0]
        centred = np.ascontiguousarray(block[::7].T, dtype=np.float64)
        centred -= centred.mean(axis=1, keepdims=True)
        self.covariance = self.covariance + np.einsum("if,jf->ij", centred, centred)
        signs = _channel_signs(self.covariance) if self.signs is None else self.signs
        weights = np.full(channels, signs / channels, np.float32)
        mixed = block[:, 0] * weights[0]
        for channel in range(1, channels):
            mixed += block[:, channel] * weights[channel]
        return mixed


def _damaged(block: Samples) -> np.ndarray:
    """Which frames no sound could have given: (frames, channels) to (frames,)."""
    size = np.abs(block).max(axis=1)
    # Of a run of random bytes, over a third are beyond any scale, and they take the rest with them.
    beyond = np.convolve(~(size <= 2.0**31), np.ones(65, bool))[32:-32]
    return beyond | (size > max(OVERLOAD, 100 * np.quantile(np.where(beyond, 0, size), 0.99)))


def _channel_signs(covariance: np.ndarray) -> np.ndarray:
    """-1 for each channel that is inverted with respect to the first live one, else 1: (C, C) to (C,)."""
    power = covariance.diagonal()
    loudest, first_live = power.argmax(), (power >= 0.01 * power.max()).argmax()
    inverted = covariance[loudest] < -0.5 * np.sqrt(power * power[loudest])
    return np.where(inverted == inverted[first_live], 1, -1)


def _resampled(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    """Mono blocks at 16 kHz, with no delay and no seams."""
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ValueError(f"it claims a rate of {rate:,} Hz")
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


# soundfile: WAV, FLAC, AIFF, SPHERE, Vorbis and Opus, in which any sample can be sought

LEAD_IN = SAMPLE_RATE  # decoded before a cut and dropped, so that a lossy decoder has settled and leaves no seam
FILTER_REACH = SAMPLE_RATE // 50  # samples read beyond a span, so that the resampler's edges fall outside it
VORBIS_PACKET = 4096  # frames at most


class Part(NamedTuple):
    first: int
    last: int
    mixer: Mixer
    lead_in: int = 0


@contextmanager
def open_sound(path: Path) -> Iterator[soundfile.SoundFile]:
    """The file, or EOFError where soundfile would misjudge its length or cannot seek in it."""
    if path.suffix.lower() == ".mp3":  # soundfile stops at an estimate of the length
        raise EOFError
    with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
        believable = 0 < file.frames <= _longest(path) * file.samplerate
        if not believable or file.format == "MP3" or not file.seekable():
            raise EOFError
        if file.format.startswith("WAV") and is_unfinished(path):
            raise EOFError
        yield file


def is_unfinished(path: Path) -> bool:
    """Whether a WAV's samples go on past the length in its header, as when a recorder loses power."""
    with suppress(soundfile.SoundFileError), path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        if file.format.startswith("WAV") and file.seekable():
            file.seek(max(file.frames - 1, 0))
            file.read()
            after = raw.read(1024)
            # A tag, or a chunk: a name and a size under 16 MB. Either may follow a byte of padding.
            return len(after) == 1024 and not re.match(rb"(?s).?(ID3|APET|[ -~]{4}...\0)", after)
    return False


def _length(file: soundfile.SoundFile) -> int:
    return file.frames * SAMPLE_RATE // file.samplerate


def _read_pieces(
    path: Path, spans: Sequence[tuple[int, int]], spread: Spread, piece: int
) -> tuple[Samples, list[str]] | None:
    """The whole recording, decoded within the spans of samples, and its faults. None if it is left to PyAV."""

    def cut(first: int, last: int, signs: np.ndarray | int = 1) -> list[Part]:
        if last - first <= piece:
            return [Part(first, last, Mixer())]
        starts = range(first, last, piece)  # none of these may choose signs of its own
        return [Part(at, min(at + piece, last), Mixer(signs), LEAD_IN * (at > first)) for at in starts]

    def fill(file: soundfile.SoundFile, parts: Iterable[Part]) -> None:
        for part in parts:
            _fill(samples[part.first : part.last], file, part)

    def open_and_fill(parts: list[Part]) -> None:
        with open_sound(path) as file:
            fill(file, parts)

    def fill_on_threads(parts: Iterable[Part]) -> None:
        list(spread(open_and_fill, [list(near) for _, near in groupby(parts, lambda part: part.first // piece)]))

    with suppress(*LEFT_TO_PYAV), open_sound(path) as file:
        samples = np.zeros(length := _length(file), np.float32)
        by_span = [cut(first, min(last, length)) for first, last in spans if first < min(last, length)]
        if length <= piece:
            fill(file, chain(*by_span))
        else:
            fill_on_threads(chain(*by_span))
        for parts in (parts for parts in by_span if len(parts) > 1):
            if (signs := _channel_signs(np.sum([part.mixer.covariance for part in parts], axis=0))).min() < 0:
                fill_on_threads(cut(parts[0].first, parts[-1].last, signs))
        return samples, [fault for part in chain(*by_span) for fault in part.mixer.faults]
    return None


def _fill(out: Samples, file: soundfile.SoundFile, part: Part) -> None:
    rate = file.samplerate
    reach = 0 if rate == SAMPLE_RATE else FILTER_REACH
    step = SAMPLE_RATE // math.gcd(rate, SAMPLE_RATE)  # begin where samples of the two rates coincide
    begin = max(part.first - part.lead_in - reach, 0) // step * step
    stop = min((part.last + reach) * rate // SAMPLE_RATE, file.frames)
    place = begin - part.first
    for block in _resampled(map(part.mixer.mono, _blocks(file, begin * rate // SAMPLE_RATE, stop)), rate):
        inside = block[max(-place, 0) : max(len(out) - place, 0)]
        out[max(place, 0) :][: len(inside)] = inside
        place += len(block)


def _blocks(file: soundfile.SoundFile, start: int, stop: int) -> Iterator[Samples]:
    landing, near = start, 0  # where to seek, unless that is only a little ahead
    if file.subtype == "OPUS":  # a seek decodes from the start of a page, which lasts a second
        near = file.samplerate
    elif file.subtype == "VORBIS":
        # A seek into the last page or up to two seconds ahead is misplaced, and the packet after one may be garbled.
        landing, near = max(min(start - 2 * VORBIS_PACKET, file.frames - 255 * VORBIS_PACKET), 0), 3 * file.samplerate
    if not landing - near <= file.tell() <= start:
        file.seek(landing)
    for first in range(file.tell(), stop, BLOCK):
        block = file.read(frames := min(BLOCK, stop - first), dtype="float32", always_2d=True)
        if len(block) < frames:
            raise EOFError
        if first + frames > start:
            yield block[max(start - first, 0) :]


# PyAV: MP3, AAC, videos, and files that are damaged or have the wrong length in their header

PRE_ROLL = 0.5  # seconds decoded before a span, for the decoder to settle
# Seconds. Below the first, a gap between frames is rounding, or Vorbis changing its window; above the second, a
# camera has restarted its clock.
SHORTEST_GAP, LONGEST_GAP = 0.06, 60.0


def open_container(path: Path) -> InputContainer:
    options = {"ignore_length": "1"} if is_unfinished(path) else {}
    return av.open(str(path.absolute()), options=options, metadata_errors="ignore")


def _read_container(path: Path, onset: float = 0.0, offset: float = math.inf) -> tuple[Samples, list[str]]:
    """The samples from `onset` to a little past `offset`, and the file's faults."""
    faults: list[str] = []
    with open_container(path) as container:
        if not container.streams.audio:
            raise InputError(f"{path} is without a sound track")
        frames = _gapless(_frames(container, faults), faults)
        if (first := next(frames, None)) is None:
            if faults:
                raise ValueError(faults[0])
            return np.zeros(0, np.float32), []
        zero = first.time or 0.0
        if container.streams.video and container.start_time is not None:  # the sound may begin after the picture
            zero = min(zero, max(container.start_time / av.time_base, 0.0))
        if onset > 2 * PRE_ROLL and first.time is not None:
            container.seek(round((zero + onset - PRE_ROLL) * av.time_base))
            frames = _gapless(_frames(container, faults), faults)
            if (first := next(frames, None)) is None:
                return np.zeros(0, np.float32), []
        late = round((min((first.time or 0.0) - zero, offset) - onset) * SAMPLE_RATE)
        wanted = takewhile(lambda frame: (frame.time or 0.0) - zero < offset + PRE_ROLL, chain([first], frames))
        silence = (np.zeros(min(BLOCK, late - done), np.float32) for done in range(0, late, BLOCK))
        buffer, most = bytearray(), 4 * SAMPLE_RATE * _longest(path)  # growing in place holds the samples once
        for block in chain(silence, _converted(wanted, faults)):
            buffer += np.ascontiguousarray(block).data
            if len(buffer) > most:
                raise ValueError(f"its times run far longer than {path.stat().st_size:,} bytes of sound can")
    return np.frombuffer(buffer, np.float32)[max(-late, 0) :], faults


def _frames(container: InputContainer, faults: list[str]) -> Iterator[av.AudioFrame]:
    """The frames of the first sound track, less those that are damaged."""
    try:
        for packet in container.demux(container.streams.audio[0]):
            try:
                yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
            except av.FFmpegError as error:
                faults.append(str(error.strerror))
    except av.FFmpegError as error:
        faults.append(str(error.strerror))


def _gapless(frames: Iterator[av.AudioFrame], faults: list[str]) -> Iterator[av.AudioFrame]:
    """The frames, with silence where some are missing, so that later times hold."""
    due, missing, present = math.inf, 0.0, 0.0
    for frame in frames:
        if frame.time is not None:
            if SHORTEST_GAP < frame.time - due < LONGEST_GAP:
                faults.append(f"sound is missing at {due:.1f} s")
                if (missing := missing + frame.time - due) > FREE_SECONDS + 100 * present:
                    raise ValueError(f"its times spread {present:.1f} s of sound over {missing + present:.0f} s")
                gap = av.AudioFrame(frame.format.name, frame.layout.name, round((frame.time - due) * frame.rate))
                gap.sample_rate = frame.sample_rate
                for plane in gap.planes:
                    plane.update(bytes(plane.buffer_size))
                yield gap
            due = frame.time
        due += frame.samples / frame.sample_rate
        present += frame.samples / frame.sample_rate
        yield frame


def _converted(frames: Iterator[av.AudioFrame], faults: list[str]) -> Iterator[Samples]:
    """Mono 16 kHz blocks. The rate and channels may change midway, as in MP3 files joined end to end."""
    for (rate, *_), run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        mixer, converter = Mixer(), av.AudioResampler("fltp")
        planar = chain.from_iterable(map(converter.resample, chain(_gathered(run), [None])))
        yield from _resampled((mixer.mono(block.to_ndarray().T) for block in planar), rate)  # type: ignore[arg-type]
        faults += mixer.faults


def _gathered(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Few long frames, since converting a short one takes longer than decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # or the queue would refuse any gap
        queue.write(frame)
        while queue.samples >= BLOCK // 8 and (block := queue.read(BLOCK // 8)):
            yield block
    if rest := queue.read():
        yield rest
