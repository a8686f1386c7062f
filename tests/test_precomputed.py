import math
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from builders import noise, seeds
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd import Settings, discover
from gpu_utd.errors import InputError, SettingError
from gpu_utd.features import extraction
from gpu_utd.features.clips import EDGE, RawFrames, cut_clips, on_grid
from gpu_utd.features.extraction import extract_speech, extract_with_pca
from gpu_utd.records import Recording, Turn
from gpu_utd.settings.features import Precomputed

CPU = torch.device("cpu")
RATES = [12.5, 25, 49.95, 75, 86.13, 100, 200, 320]


def clips_of(seconds, *spans, name="a"):
    turns = tuple(Turn(*span) for span in spans or [(0, seconds)])
    recording = Recording(name, Path("a.wav"), speech=turns, seconds=seconds)
    return list(cut_clips([(recording, np.zeros(round(seconds * 16000), np.float32))]))


def random_frames(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@given(seeds, st.floats(0.05, 6), st.floats(-3, 8), st.integers(1, 30))
def test_the_grid_is_a_triangle_over_the_frames_with_the_ends_held(seed, step, first, count):
    frames, reach = random_frames(count, 2, seed=seed), max(step, 1)
    index = np.arange(-20, 100)
    weights = [np.maximum(reach - abs(index - first - row * step), 0) for row in range(12)]
    expected = [np.average(frames[index.clip(0, count - 1)], axis=0, weights=each) for each in weights]
    np.testing.assert_allclose(on_grid(RawFrames(torch.from_numpy(frames), first, step, 12)), expected, atol=1e-4)


@pytest.mark.parametrize("first_centre", [None, 0.0, 0.0125])
@pytest.mark.parametrize("rate", RATES)
def test_a_marked_frame_keeps_its_time(tmp_path, rate, first_centre):
    """Late in a recording, in a short stretch and all through one of several windows."""
    marks = [round(time * rate) for time in [1.5, *np.arange(281, 299, 0.73)]]
    frames = np.zeros((int(300 * rate), 2), np.float32)
    frames[marks, 0] = 1
    np.save(tmp_path / "a.npy", frames)
    settings = Precomputed(str(tmp_path), rate, first_centre)
    speech, pca = extract_with_pca(clips_of(300, (1.03, 2), (280.27, 300)), settings, CPU)
    stretches, weight = speech.stretches, (speech.frames + pca.means)[:, 0].numpy()
    rows = [
        np.arange(-EDGE, length + EDGE) + int(onset)
        for onset, length in zip(stretches.onset, stretches.length.tolist(), strict=True)
    ]
    seconds = (np.concatenate(rows) + 0.5) / 100
    times = np.array(marks) / rate + (0.5 / rate if first_centre is None else first_centre)
    found = [np.average(seconds, weights=weight * (abs(seconds - time) < 0.2)) for time in times]
    np.testing.assert_allclose(found, times, atol=0.001 if rate < 80 or rate == 100 else 0.005)


@pytest.mark.parametrize("rate", RATES)
def test_windows_join_without_a_seam(tmp_path, rate):
    np.save(tmp_path / "a.npy", frames := random_frames(int(20 * rate), 3))
    speech, pca = extract_with_pca(clips_of(20), Precomputed(str(tmp_path), rate), CPU)
    whole = RawFrames(torch.from_numpy(frames), (0.5 - EDGE) * rate / 100 - 0.5, rate / 100, 2000 + 2 * EDGE)
    torch.testing.assert_close(speech.frames + pca.means, on_grid(whole), atol=2e-3, rtol=0)


@pytest.mark.parametrize("rate", [25, 160])
def test_a_planted_word_is_found_at_its_times(tmp_path, rate):
    (tmp_path / "audio/story").mkdir(parents=True)
    (tmp_path / "frames/story").mkdir(parents=True)
    for seed, (name, onset) in enumerate([("story/1.a", 1.0), ("story/2.b", 3.2)]):
        soundfile.write(tmp_path / f"audio/{name}.wav", noise(5, seed), 16000)
        frames = random_frames(5 * rate, 100, seed=seed)
        frames[round(onset * rate) :][: round(0.4 * rate)] = random_frames(round(0.4 * rate), 100, seed=9)
        np.save(tmp_path / f"frames/{name}.npy", frames)
    (tmp_path / "vad.txt").write_text("story/1.a 0.2 5\nstory/2.b 0 4.9\n")
    best = discover(tmp_path, Settings(features=Precomputed(str(tmp_path / "frames"), rate), device="cpu")).pairs[:1]
    assert 0.99 < best.first.onset[0] < best.first.offset[0] < 1.41
    assert best.second.onset[0] - best.first.onset[0] == pytest.approx(2.2)


@pytest.mark.parametrize(
    "save",
    [
        lambda folder, frames: np.save(folder / "a.npy", frames.astype(">f8")),
        lambda folder, frames: np.save(folder / "a.npy", np.asfortranarray(frames, np.float16)),
        lambda folder, frames: torch.save(torch.tensor(frames, requires_grad=True), folder / "a.pt"),
        lambda folder, frames: torch.save(torch.tensor(frames).bfloat16()[None], folder / "a.pt"),
    ],
)
def test_any_way_of_saving_gives_the_same_frames(tmp_path, save):
    frames = random_frames(99, 4).round()
    save(tmp_path, frames)
    (plain := tmp_path / "plain").mkdir()
    np.save(plain / "a.npy", frames)
    found, expected = (extract_speech(clips_of(2), Precomputed(str(each), 50), CPU) for each in (tmp_path, plain))
    assert torch.equal(found.frames, expected.frames) and not found.frames.requires_grad


def test_wide_frames_become_their_principal_components_without_those_of_rounding(tmp_path):
    """The largest number is the last component, because the fewest others go with it."""
    hidden = random_frames(1000, 3) * [1, 0.1, 100]
    np.save(tmp_path / "a.npy", np.c_[5 + hidden.repeat([30, 9, 1], axis=1), np.full(1000, 0.3)])
    frames = extract_speech(clips_of(10), Precomputed(str(tmp_path), 100, components=8), CPU).frames[EDGE:-EDGE]
    assert frames.shape == (1000, 3)
    assert abs(np.corrcoef(frames.T, hidden.T)[:3, 3:].diagonal()).min() > 0.99


class Unsafe:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


def with_nan(folder):
    frames = random_frames(100, 4)
    frames[60, 2] = math.nan
    np.save(folder / "b.npy", frames)


def cut_short(folder):
    np.save(folder / "b.npy", random_frames(100, 4))
    (folder / "b.npy").write_bytes((folder / "b.npy").read_bytes()[:500])


@pytest.mark.parametrize("fitted_on", [1, 10_000])
@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda folder: None, "b has no features: there is neither .*b.npy nor b.pt"),
        (lambda folder: [(folder / name).touch() for name in ("b.npy", "b.pt")], "b has two files"),
        (lambda folder: np.save(folder / "b.npy", random_frames(100)), r"has shape \(100,\)"),
        (lambda folder: np.save(folder / "b.npy", random_frames(13, 100, 4)), r"has shape \(13, 100, 4\)"),
        (lambda folder: np.save(folder / "b.npy", random_frames(4, 100)), "the wrong way round"),
        (lambda folder: np.save(folder / "b.npy", random_frames(100, 5)), "b have 5 numbers each, .* have 4"),
        (lambda folder: np.save(folder / "b.npy", random_frames(200, 4)), "is 100 a second, and features.rate is 50$"),
        (lambda folder: np.save(folder / "b.npy", np.ones((100, 4), np.int64)), "holds int64"),
        (lambda folder: np.save(folder / "b.npy", np.array([Unsafe()])), "not one array of numbers"),
        (lambda folder: torch.save(Unsafe(), folder / "b.pt"), "not one array of numbers"),
        (lambda folder: torch.save({"frames": torch.ones(100, 4)}, folder / "b.pt"), "holds a dict"),
        (lambda folder: (folder / "b.npy").touch(), "b.npy cannot be read"),
        (lambda folder: (folder / "b.pt").touch(), "b.pt cannot be read"),
        (cut_short, "b.npy cannot be read: it is cut short"),
        (with_nan, "NaN or infinite numbers in frame 60, at 1.20 s"),
    ],
)
def test_a_faulty_file_is_one_line(tmp_path, monkeypatch, save, message, fitted_on):
    monkeypatch.setattr(extraction, "FIT_FRAMES", fitted_on)
    np.save(tmp_path / "a.npy", random_frames(100, 4))
    save(tmp_path)
    with pytest.raises(InputError, match=message) as caught:
        extract_speech(clips_of(2) + clips_of(2, name="b"), Precomputed(str(tmp_path), 50), CPU)
    assert "\n" not in str(caught.value)


def test_a_rate_that_would_drift_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", random_frames(math.ceil(600 * 22050 / 256), 1))
    with pytest.raises(InputError, match=r"86\.13 a second, and features\.rate is 86$"):
        extract_speech(clips_of(600, (1, 2)), Precomputed(str(tmp_path), 86), CPU)


def test_faulty_settings_are_named(tmp_path):
    with pytest.raises(InputError, match="which is not a folder"):
        extract_speech([], Precomputed(str(tmp_path / "none"), 50), CPU)
    with pytest.raises(SettingError, match=r"features\.rate is 0\.02; it must be from 1 to 1,000 frames a second"):
        Precomputed(str(tmp_path), 0.02)
