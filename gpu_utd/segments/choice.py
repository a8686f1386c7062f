"""Which segments are cut."""

from dataclasses import fields

from gpu_utd.errors import InputError
from gpu_utd.records import Floats
from gpu_utd.segments.grid import grid_segments
from gpu_utd.segments.syllables import syllable_segments
from gpu_utd.settings.stages import Grid, Segmenting
from gpu_utd.steps import Extent, Footprint
from gpu_utd.tensors import Segments, Speech

SYLLABLE_EDGES = 1 / 17  # in a frame


def cut_segments(speech: Speech, settings: Segmenting) -> Segments:
    longest, shortest = int(speech.stretches.length.max()), settings.min_length
    if longest < shortest:
        raise InputError(f"the longest stretch of speech has {longest} frames, but segments.min_length is {shortest}")
    if isinstance(settings, Grid):
        return grid_segments(speech.stretches, settings)
    if not speech.envelope.any():
        raise InputError("segments=syllables needs the audio, and there are only frames; use segments=grid")
    segments = syllable_segments(speech, settings)
    if not len(segments):
        raise InputError(
            f"no run of syllables lasts from {shortest} to {settings.max_length} frames; "
            "widen segments.min_length and segments.max_length, or use segments=grid"
        )
    return segments


def segments_in(frames: Floats, segmenting: Segmenting) -> Floats:
    """About how many segments stretches of these lengths hold."""
    step = segmenting.stride if isinstance(segmenting, Grid) else 1 / SYLLABLE_EDGES
    shortest = segmenting.min_length
    lengths = (frames.clip(max=segmenting.max_length) - shortest) // step + 1
    return (lengths * ((frames - shortest) / step + 1 - lengths / 2)).clip(min=0) * (frames >= shortest)


def footprint(extent: Extent, *_: object) -> Footprint:
    return Footprint(resident=extent.segments * 8 * len(fields(Segments)))
