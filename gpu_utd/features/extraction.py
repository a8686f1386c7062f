"""Clips to frames, many at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor

from gpu_utd.errors import InputError
from gpu_utd.features.clips import EDGE, HOP, LONGEST, Clip, Frontend, RawFrames, Stretch, Window, cut_windows, on_grid
from gpu_utd.features.pca import Pca, check_width, fit_pca, probe_windows, reduced
from gpu_utd.features.plp import FFT_SIZE, WINDOW, band_energies, cepstra, with_deltas
from gpu_utd.features.precomputed import precomputed_frontend
from gpu_utd.features.pretrained import pretrained_frontend
from gpu_utd.runtime.blocks import batches, block_rows, slices, stream_blocks
from gpu_utd.runtime.device import upload
from gpu_utd.settings.features import Features, Plp, Precomputed
from gpu_utd.tensors import Speech, Stretches, concatenated

CPU_BATCH_FRAMES = 12_000
FRAME_BYTES = 8192  # on a card: its samples, and a frame of some thousand numbers before its PCA
FIT_FRAMES = 60_000  # the first ten minutes of speech: the only raw frames that are held together
FIT_BATCHES = 8
PLP_SIZE = 39
PLP_REACH = 5  # frames on each side that sway one: its window's, and its deltas'
NO_SPEECH = "no speech was found in any recording"

Part = tuple[list[Stretch], tuple[Tensor, Tensor]]  # the stretches that begin in a batch; its frames and envelope


def extract_speech(clips: Iterable[Clip], settings: Features, device: torch.device, pca: Pca | None = None) -> Speech:
    """The frames of all clips, not yet normalised. Only a few batches of samples are held at a time."""
    if (speech := extract_with_pca(clips, settings, device, pca)[0]) is None:
        raise InputError(NO_SPEECH)
    return speech


def frame_size(settings: Features) -> int:
    """At most."""
    return PLP_SIZE if isinstance(settings, Plp) else settings.components


def make_frontend(settings: Features, device: torch.device) -> Frontend | None:
    """PLP needs none."""
    if isinstance(settings, Plp):
        return None
    return (
        precomputed_frontend(settings, device)
        if isinstance(settings, Precomputed)
        else pretrained_frontend(settings, device)
    )


def extract_with_pca(
    clips: Iterable[Clip],
    settings: Features,
    device: torch.device,
    pca: Pca | None = None,
    frontend: Frontend | None = None,
) -> tuple[Speech | None, Pca | None]:
    """The same, or None with no clips; and the PCA given, or else fitted on the clips. PLP needs none."""
    frontend = frontend or make_frontend(settings, device)
    if isinstance(settings, Plp) or frontend is None:
        most = _batch_frames(device)
        grouped = batches(cut_windows(clips, most), lambda window: len(window) - 2 * EDGE, most)
        return _assembled(stream_blocks(lambda batch: _plp_part(batch, device), grouped, device), device), None
    windows = cut_windows(clips)
    first: list[Part] = []
    if pca is None:
        if not (sample := next(batches(windows, len, FIT_FRAMES), [])):
            return None, None
        pca, first = _fitted(frontend, sample, settings.components, device)
        del sample  # it holds ten minutes of samples
    pca = pca.to(device)
    rest = stream_blocks(
        lambda batch: _reduced_part(batch, frontend.read(batch), pca),
        batches(windows, len, _batch_frames(device)),
        device,
    )
    return _assembled(chain(first, rest), device), pca


def _batch_frames(device: torch.device) -> int:
    return max(block_rows(FRAME_BYTES, device), LONGEST) if device.type == "cuda" else CPU_BATCH_FRAMES


def _fitted(frontend: Frontend, sample: list[Window], components: int, device: torch.device) -> tuple[Pca, list[Part]]:
    windows = [*sample, *(probe_windows(sample) if frontend.positional else ())]
    parts = FIT_BATCHES if device.type == "cpu" else 1  # few as the windows are, they must keep all cores busy
    grouped = batches(windows, len, min(sum(map(len, windows)) / parts, _batch_frames(device) / 2))
    raws = list(chain.from_iterable(stream_blocks(frontend.read, grouped, device)))
    check_width(windows, raws, raws[0].frames.shape[1])
    pca = fit_pca(raws[: len(sample)], raws[len(sample) :], components)
    return pca, [_reduced_part(sample, raws[: len(sample)], pca)]


def _reduced_part(windows: list[Window], raws: list[RawFrames], pca: Pca) -> Part:
    check_width(windows, raws, len(pca.projection))
    frames = torch.cat([on_grid(reduced(raw, pca)) for raw in raws])
    samples = upload([window.samples for window in windows], frames.device)
    stretches = [window.clip.stretch for window in windows if window.start == 0]
    return stretches, (frames, _envelope(samples))


def _plp_part(windows: list[Window], device: torch.device) -> Part:
    """A clip's outermost frames would depend on the clips beside it in the batch, so they repeat the last clean one."""
    sounds = [window.samples_in_context for window in windows]
    starts = accumulate((len(each) // HOP for each in sounds), initial=0)
    own = [
        np.arange(each.start, each.stop).clip(PLP_REACH, each.clip.rows - 1 - PLP_REACH) + (at + each.lead - each.start)
        for each, at in zip(windows, starts, strict=False)
    ]
    samples, rows = upload(sounds, device), torch.from_numpy(np.concatenate(own)).to(device, non_blocking=True)
    frames, envelope = (each.index_select(0, rows) for each in (plp_frames(samples), _envelope(samples)))
    return [window.clip.stretch for window in windows if window.start == 0], (frames, envelope)


def _envelope(samples: Tensor) -> Tensor:
    return samples.view(-1, HOP).abs().mean(dim=1)


def _assembled(stream: Iterator[Part], device: torch.device) -> Speech | None:
    if not (parts := list(stream)):
        return None
    frames, envelope = concatenated(tensors for _, tensors in parts)
    return Speech(frames, lay_out([stretch for stretches, _ in parts for stretch in stretches]).to(device), envelope)


def plp_frames(samples: Tensor) -> Tensor:
    """One frame for each hop of the samples: (T * HOP,) to (T, 39). Clips end to end mix only in their margins."""
    reach = (WINDOW - HOP) // 2
    windows = torch.nn.functional.pad(samples, (reach, reach)).unfold(0, WINDOW, HOP)
    blocks = slices(len(windows), block_rows(4 * FFT_SIZE * 4, samples.device))
    return with_deltas(cepstra(*concatenated(band_energies(windows[rows]) for rows in blocks)))


def lay_out(stretches: Sequence[Stretch]) -> Stretches:
    """The rows that clips take when their frames are put end to end. A stretch with no speaker has its recording's."""
    speakers: dict[str | int, int] = {}
    rows = [
        (each.length, each.number, each.onset, speakers.setdefault(each.speaker or each.number, len(speakers)))
        for each in stretches
    ]
    length, recording, onset, speaker = torch.tensor(rows, dtype=torch.int64).reshape(-1, 4).T.contiguous()
    end = (length + 2 * EDGE).cumsum(0) - EDGE
    return Stretches(end - length, end, recording, onset, speaker)
