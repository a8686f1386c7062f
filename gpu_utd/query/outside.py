"""Frames for a query that is not among a run's speech."""

from dataclasses import replace

import numpy as np
import torch

from gpu_utd.corpus import read_span
from gpu_utd.corpus.decoding import SILENT
from gpu_utd.corpus.vad import detect_speech
from gpu_utd.errors import InputError
from gpu_utd.features.clips import cut_clips
from gpu_utd.features.extraction import extract_speech
from gpu_utd.features.normalisation import normalise
from gpu_utd.features.subset import followed_by
from gpu_utd.pipeline import normalisation_of
from gpu_utd.query.index import Index
from gpu_utd.records import SAMPLE_RATE, Recording, Turn
from gpu_utd.settings import Settings
from gpu_utd.tensors import Spans

CONTEXT = 4.0  # seconds on each side, whose speech tells the voice and the room from the word
PAST_THE_END = 0.05  # seconds by which an offset may be rounded up


def outside_frames(
    recording: Recording, onset: float, offset: float, index: Index, settings: Settings
) -> tuple[torch.Tensor, Spans]:
    """Frames normalised as the run's are, and the query's span among them."""
    device, begin = index.vectors.device, max(onset - CONTEXT, 0.0)
    around = read_span(recording.path, begin, offset + CONTEXT)
    first = round(begin * SAMPLE_RATE)
    if (first + len(around)) / SAMPLE_RATE < offset - PAST_THE_END or not len(around):
        raise InputError(f"{recording.path} ends before {offset:g} s")
    samples = np.zeros(first + len(around), np.float32)  # the untouched pages cost nothing, and times stay the file's
    samples[first:] = around
    if np.ptp(samples[round(onset * SAMPLE_RATE) : round(offset * SAMPLE_RATE)]) < SILENT:
        raise InputError(f"{recording.path} is silent from {onset:g} to {offset:g} s")
    (spoken,) = detect_speech([torch.from_numpy(around).to(device)])
    turns = (*(Turn(begin + turn.onset, begin + turn.offset) for turn in spoken), Turn(onset, offset))
    clips = cut_clips([(replace(recording, speech=turns), samples)])
    speech = normalise(
        followed_by(index.sample, extract_speech(clips, settings.features, device, index.space)),
        normalisation_of(settings),
    )
    return speech.frames, speech.stretches[-1:]
