"""Which segments are cut."""

from gpu_utd.errors import InputError
from gpu_utd.segments.grid import grid_segments
from gpu_utd.segments.syllables import syllable_segments
from gpu_utd.settings.stages import Grid, Segmenting
from gpu_utd.tensors import Segments, Speech


def cut_segments(speech: Speech, settings: Segmenting) -> Segments:
    longest, shortest = int(speech.stretches.length.max()), settings.min_length
    if longest < shortest:
        raise InputError(f"the longest stretch of speech has {longest} frames, but segments.min_length is {shortest}")
    if isinstance(settings, Grid):
        return grid_segments(speech.stretches, settings)
    segments = syllable_segments(speech, settings)
    if not len(segments):
        raise InputError(
            f"no run of syllables lasts from {shortest} to {settings.max_length} frames; "
            "widen segments.min_length and segments.max_length, or use segments=grid"
        )
    return segments
