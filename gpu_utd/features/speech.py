"""From recordings to their raw frames, and from those to the normalised speech of a corpus."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gpu_utd.corpus.decoding import Decoded, Outcome, decode_with_speech, outcome_of
from gpu_utd.corpus.duplicates import Fingerprint, fingerprint
from gpu_utd.errors import InputError, require
from gpu_utd.features.clips import EDGE, Frontend, Stretch, cut_clips, stretches_of
from gpu_utd.features.cmvn import RULES, mean_and_scale, normalise, normalised_rows, stretch_sums
from gpu_utd.features.extraction import NO_SPEECH, extract_with_pca, frame_size, lay_out
from gpu_utd.features.pca import Pca
from gpu_utd.records import SAMPLE_RATE, Corpus, Recording, Samples
from gpu_utd.runtime.blocks import slices
from gpu_utd.settings import Default, Pretrained, Settings
from gpu_utd.settings.features import Features
from gpu_utd.steps import Extent, Footprint, Sizes, Step
from gpu_utd.tensors import FRAME_RATE, Rows, Speech, Stretches, concatenated, ragged_range

SAMPLE_FRAMES = 10_000
CUT_AT_ONCE = 256  # stretches whose sums are made again

Waveforms = Iterable[tuple[Recording, Samples]]


@dataclass(frozen=True)
class Raw:
    """Some recordings as decoding found them, and their frames before normalisation."""

    outcomes: tuple[Outcome | str, ...]  # one for each recording
    sizes: tuple[tuple[int, int, int], ...]  # for each, the rows of its fingerprint, its stretches and its frames
    fingerprints: Fingerprint | None
    sums: Rows | None  # `stretch_sums`
    frames: Rows | None
    envelope: Rows | None

    def of(self, recordings: slice) -> "Raw":
        """Some consecutive recordings."""
        edges = np.cumsum([(0, 0, 0), *self.sizes], axis=0)
        first, count = edges[recordings.start].tolist(), (edges[recordings.stop] - edges[recordings.start]).tolist()
        prints = None if self.fingerprints is None else self.fingerprints[first[0] :][: count[0]]
        columns = zip((self.sums, self.frames, self.envelope), (1, 2, 2), strict=True)
        rows = (None if column is None else column.narrow(0, first[kind], count[kind]) for column, kind in columns)
        return Raw(self.outcomes[recordings], self.sizes[recordings], prints, *rows)


@dataclass(frozen=True)
class Layout:
    """Where a corpus's speech lies among its frames, and what more speech needs to be compared with it."""

    stretches: Stretches
    mean: Tensor  # (S, D), by which each stretch is normalised
    scale: Tensor
    envelope: Tensor
    sample: Speech  # some of it before normalisation
    pca: Pca | None


def raw_features(
    recordings: Sequence[Recording],
    features: Features,
    frontend: Frontend | None,
    pca: Pca | None,
    device: torch.device,
    enough: float = np.inf,
    tap: Callable[[Waveforms], Waveforms] = iter,
) -> tuple[Raw, Pca | None]:
    """The recordings, or as many as hold `enough` seconds of speech, and the PCA given or else fitted on them.

    `tap` sees each one's samples go by.
    """
    outcomes, sizes, fingerprints = [], [], []

    def decoded(left: float) -> Iterator[tuple[Recording, Samples]]:
        for result in decode_with_speech(recordings, device):
            outcomes.append(outcome_of(result))
            if not isinstance(result, Decoded):
                sizes.append((0, 0, 0))
                continue
            fingerprints.append(
                fingerprint(result.samples, (result.recording.has_sound and result.recording.speech) or ())
            )
            lengths = [each.length for each in stretches_of(result.recording, 0, len(result.samples) / SAMPLE_RATE)]
            sizes.append((len(fingerprints[-1]), len(lengths), sum(lengths) + 2 * EDGE * len(lengths)))
            yield result.recording, result.samples
            if (left := left - result.recording.speech_seconds) <= 0:
                return

    speech, pca = extract_with_pca(cut_clips(tap(decoded(enough))), features, device, pca, frontend)
    columns = (stretch_sums(speech), speech.frames, speech.envelope) if speech is not None else (None, None, None)
    return Raw(tuple(outcomes), tuple(sizes), np.concatenate(fingerprints) if fingerprints else None, *columns), pca


def lay_out_speech(raw: Raw, pca: Pca | None, decoded: Corpus, corpus: Corpus, cmvn: str) -> Layout:
    """`raw` has frames for all that was `decoded`, and `corpus` is what is left of that without its duplicates."""
    if raw.frames is None or raw.sums is None or raw.envelope is None:
        raise InputError(NO_SPEECH)
    device = raw.frames.device
    stretches, around, whole = _within(corpus, decoded)
    if not len(stretches):
        raise InputError(NO_SPEECH)
    stretches, sums = stretches.to(device), raw.sums[:][around.to(device)]
    speech = Speech(raw.frames, stretches, raw.envelope[:])
    cut = (~whole).nonzero().flatten().to(device)
    for some in slices(len(cut), CUT_AT_ONCE):
        sums[cut[some]] = stretch_sums(with_stretches(speech, cut[some]))
    mean, scale = mean_and_scale(RULES[cmvn](sums, stretches))
    order = torch.randperm(len(stretches), generator=torch.Generator().manual_seed(0)).to(device)
    lengths = stretches.length[order]
    sample = with_stretches(speech, order[lengths.cumsum(0) - lengths < SAMPLE_FRAMES].sort().values)
    return Layout(stretches, mean, scale, speech.envelope, sample, pca)


def _within(corpus: Corpus, decoded: Corpus) -> tuple[Stretches, Tensor, Tensor]:
    """A corpus's stretches in the rows of the decoded ones, the one around each, and whether it is all of that one."""
    inner, outer = (
        lay_out([each for n, one in enumerate(side.recordings) for each in stretches_of(one, n, one.seconds or 0)])
        for side in (corpus, decoded)
    )
    numbers = {each.id: number for number, each in enumerate(decoded.recordings)}
    recording = torch.tensor([numbers[each.id] for each in corpus.recordings])[inner.recording]
    around = torch.searchsorted(outer.recording * 2**32 + outer.onset, recording * 2**32 + inner.onset, right=True) - 1
    start = (outer.start - outer.onset)[around] + inner.onset
    return replace(inner, start=start, end=start + inner.length), around, inner.length == outer.length[around]


def normalised_frames(raw: Raw, layout: Layout, sizes: Sizes = Sizes()) -> Step[Rows]:
    inputs = raw.frames, layout.stretches, layout.mean, layout.scale
    return Step("frames", normalised_rows, inputs, slices(len(layout.envelope), sizes.shard_rows))


def speech_in(frames: Rows, layout: Layout) -> Speech:
    return Speech(frames, layout.stretches, layout.envelope)


def speech_of_frames(frames: Tensor | Sequence[Tensor], speakers: Sequence[object] | None = None) -> Speech:
    """Normalised speech from the frames (T, D) of one utterance or several, each taken for a recording."""
    parts = [frames] if isinstance(frames, Tensor) and frames.dim() == 2 else list(frames)
    shapes = {tuple(each.shape[1:]) if isinstance(each, Tensor) and each.numel() else () for each in parts}
    require([len(shape) for shape in shapes] == [1], "frames", "of other shapes", "tensors (T, D), all of one D")
    speakers = range(len(parts)) if speakers is None else speakers
    require(len(speakers) == len(parts), "the number of speakers", len(speakers), "that of the utterances")
    listed = zip(map(len, parts), speakers, strict=True)
    nameless = Recording("", Path())
    stretches = lay_out([Stretch(nameless, n, 0, length, str(who)) for n, (length, who) in enumerate(listed)])
    padded = torch.cat([pad(each.float().T, (EDGE, EDGE), mode="replicate").T for each in parts])
    return normalise(Speech(padded, stretches.to(padded.device), padded.new_zeros(len(padded))), Default.cmvn)


def footprint(extent: Extent, settings: Settings, _: torch.device) -> Footprint:
    frame = 4 * frame_size(settings.features)
    model = 0.7e9 if isinstance(settings.features, Pretrained) else 0  # its libraries, and one the size of whisper-base
    second = 4 * SAMPLE_RATE + 3 * FRAME_RATE * frame  # its samples, and its frames as they are joined and summed
    return Footprint(
        program=model
        + extent.recordings * 5_000
        + extent.seconds * 1_000,  # names and turns; fingerprints and envelope
        # Batches of samples and their spectra, and one recording; or else the search for duplicates.
        decoding=max(0.15e9 + extent.longest * second, extent.seconds * 3_000),
        working=min(extent.frames, Sizes.shard_rows) * 3 * frame,
        stored=extent.frames * 2 * frame,  # raw and normalised
        files=extent.frames * 230,  # the sound for the report
    )


def with_stretches(speech: Speech, chosen: Tensor) -> Speech:
    """The chosen stretches, with their margins. Recordings keep their numbers."""
    stretches = speech.stretches[chosen]
    stretch, position = ragged_range(stretches.length + 2 * EDGE)
    rows = stretches.start[stretch] - EDGE + position
    end = (stretches.length + 2 * EDGE).cumsum(0) - EDGE
    speaker = stretches.speaker.unique(return_inverse=True)[1]
    kept = Stretches(end - stretches.length, end, stretches.recording, stretches.onset, speaker)
    return Speech(speech.frames[rows], kept, speech.envelope[rows])


def followed_by(speech: Speech, more: Speech) -> Speech:
    """Both, with `more` taken for other recordings and other speakers."""
    first, rows = speech.stretches, len(speech.frames)
    shifts = {"start": rows, "end": rows, "recording": first.recording.max() + 1, "speaker": first.speaker.max() + 1}
    columns = {
        name: torch.cat([getattr(first, name), column + shifts.get(name, 0)])
        for name, column in vars(more.stretches).items()
    }
    frames, envelope = concatenated((each.frames[:], each.envelope) for each in (speech, more))
    return Speech(frames, Stretches(**columns), envelope)
