import subprocess
import sys
import threading
from collections import defaultdict
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

import gpu_utd
from gpu_utd.corpus import vad
from gpu_utd.corpus.vad import CHUNK, detect_speech, speech_probabilities, turns, turns_without, with_speech
from gpu_utd.records import SAMPLE_RATE, Recording, Turn

DEMO = Path(gpu_utd.__file__).parent / "demo"


def sample(root, step):
    """Every step-th waveform of a corpus, and the turns that its vad.txt gives."""
    given_turns = defaultdict(list)
    for name, onset, offset in map(str.split, (root / "vad.txt").read_text().splitlines()):
        given_turns[name].append(Turn(float(onset), float(offset)))
    names = sorted(given_turns)[::step]
    waveforms = [torch.from_numpy(soundfile.read(root / f"audio/{name}.opus", dtype="float32")[0]) for name in names]
    return waveforms, [given_turns[name] for name in names]


def frames(recordings):
    return {
        (number, frame)
        for number, found in enumerate(recordings)
        for turn in found
        for frame in range(round(turn.onset * 100), round(turn.offset * 100))
    }


def agreement(found, expected):
    """The lower of precision and recall over 10 ms frames."""
    found, expected = frames(found), frames(expected)
    return len(found & expected) / max(len(found), len(expected))


@pytest.fixture(scope="module")
def waveforms():
    return sample(DEMO, 6)[0]


@pytest.fixture(scope="module")
def packaged_model():
    return torch.jit.load(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")))


@pytest.mark.filterwarnings("ignore:`torch.jit.load` is deprecated")
@given(chunks=st.integers(1, 40), start=st.integers(0, 15_000), rows=st.integers(1, 4), gain=st.floats(0, 2))
def test_probabilities_match_the_packaged_model(packaged_model, waveforms, chunks, start, rows, gain):
    batch = gain * torch.stack([waveform[start : start + chunks * CHUNK] for waveform in waveforms[:rows]])
    packaged_model.reset_states()
    with torch.no_grad():
        expected = torch.cat([packaged_model(chunk, SAMPLE_RATE) for chunk in batch.split(CHUNK, dim=1)], dim=1)
    torch.testing.assert_close(speech_probabilities(batch), expected, atol=1e-4, rtol=0)


def test_finds_the_speech_of_the_demo():
    waveforms, expected = sample(DEMO, 4)
    assert agreement(detect_speech(waveforms), expected) > 0.93


@pytest.mark.parametrize(("corpus", "step"), [("mboshi", 100), ("librispeech", 20)])
def test_finds_the_speech_of_real_corpora(data, corpus, step):
    waveforms, expected = sample(data / "corpora" / corpus, step)
    assert agreement(detect_speech(waveforms), expected) > 0.94


def test_a_recording_does_not_depend_on_its_batch(waveforms):
    batch = [*waveforms, torch.cat(waveforms), waveforms[0][:9_000], waveforms[1] / 100, torch.zeros(0)]
    assert detect_speech(batch) == [detect_speech([waveform])[0] for waveform in batch]


@pytest.mark.parametrize("gain", [2**-12, 2**15])
def test_loudness_changes_nothing_and_the_input_is_kept(waveforms, gain):
    scaled = [waveform * gain for waveform in waveforms]
    assert detect_speech(scaled) == detect_speech(waveforms)
    assert torch.equal(torch.cat(scaled), torch.cat(waveforms) * gain)


@pytest.mark.parametrize("fault", ["click", "offset"])
def test_a_fault_does_not_hide_quiet_speech(waveforms, fault):
    faulty = [waveform / 300 for waveform in waveforms]
    for waveform in faulty:
        waveform[slice(100, 110) if fault == "click" else slice(None)] += 0.2
    assert agreement(detect_speech(faulty), detect_speech(waveforms)) > 0.97


def test_windows_of_a_long_recording_join_up(waveforms, monkeypatch):
    long = torch.cat(waveforms * 2)
    windowed = detect_speech([long])
    monkeypatch.setattr(vad, "WINDOW", len(long))
    monkeypatch.setattr(vad, "FEWEST_CHUNKS", len(long))
    whole = detect_speech([long])
    assert len(windowed[0]) == len(whole[0])
    assert agreement(windowed, whole) > 0.99


def test_blocks_of_one_recording_run_at_once_and_find_the_same(waveforms, monkeypatch):
    long = torch.cat(waveforms * 9)[: 3 * vad.WINDOW * CHUNK]
    threads, both = torch.get_num_threads(), threading.Barrier(2, timeout=30)
    try:
        torch.set_num_threads(1)
        alone = detect_speech([long])
        monkeypatch.setattr(vad, "speech_probabilities", lambda batch: (both.wait(), speech_probabilities(batch))[1])
        torch.set_num_threads(2)
        assert detect_speech([long]) == alone != [()]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def test_silence_noise_and_hum_hold_no_speech():
    noise = torch.randn(5 * SAMPLE_RATE, generator=torch.Generator().manual_seed(0))
    hum = torch.sin(torch.arange(5 * SAMPLE_RATE) * 2 * torch.pi * 50 / SAMPLE_RATE)
    for waveform in (torch.zeros(0), torch.ones(1), torch.zeros(SAMPLE_RATE), noise / 1e4, noise, hum):
        assert detect_speech([waveform]) == [()]
    assert detect_speech([]) == []


def test_short_pauses_are_bridged_and_short_or_doubtful_turns_dropped():
    runs = [(0, 10), (1, 10), (0, 1), (1, 10), (0, 20), (1, 1), (0, 20), (vad.PEAK_PROBABILITY - 0.01, 20), (0, 5)]
    (turn,) = turns(np.repeat(*zip(*runs, strict=True)), 10.0)
    assert (turn.onset, turn.offset) == pytest.approx((0.32 - vad.LEAD, 0.992 + vad.TRAIL), abs=0.016)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 12)), min_size=1), st.integers(0, CHUNK - 1))
def test_turns_are_in_order_apart_and_inside_the_recording(runs, missing):
    probabilities = np.repeat(*zip(*runs, strict=True))
    seconds = (len(probabilities) * CHUNK - missing) / SAMPLE_RATE
    edges = [edge for turn in turns(probabilities, seconds) for edge in (turn.onset, turn.offset)]
    assert all(0 <= first < second <= seconds for first, second in pairwise(edges))


def decided(samples, *speech):
    recording = Recording("a", Path(), speech=speech or None)
    return with_speech([(recording, np.asarray(samples, np.float32))], torch.device("cpu"))[0]


@pytest.mark.parametrize(("floor", "pause"), [(0, 0.05), (0, 0.6), (0.01, 0.6), (0.2, 0.6), (0.2, 2)])
def test_a_pause_inside_a_given_turn_is_found(floor, pause):
    waveforms, marked = sample(DEMO, 30)
    first, second = (
        w[round(t[0].onset * 16000) : round(t[0].offset * 16000)] for w, t in zip(waveforms[:2], marked, strict=False)
    )
    samples = np.concatenate([first, np.zeros(round(pause * SAMPLE_RATE)), second])
    samples += np.random.default_rng(0).normal(0, floor * samples.std(), len(samples))
    recording = decided(samples, turn := Turn(0, len(samples) / SAMPLE_RATE, "Ana"))
    (found,) = recording.pauses
    onset = len(first) / SAMPLE_RATE
    assert (found.onset, found.offset) == pytest.approx((onset, onset + pause), abs=min(pause / 4, 0.12))
    assert recording.speech == (turn,)


def test_turns_that_were_cut_at_their_pauses_stay_nearly_whole():
    recordings = [decided(waveform, *marked) for waveform, marked in zip(*sample(DEMO, 3), strict=True)]
    assert agreement([turns_without(r.speech, r.pauses) for r in recordings], [r.speech for r in recordings]) > 0.99


def test_a_given_turn_that_the_detector_cannot_place_stays_unless_it_is_quiet(waveforms):
    hiss, start = np.random.default_rng(0).normal(0, 1, 9 * SAMPLE_RATE), len(waveforms[0]) / SAMPLE_RATE + 1
    for level, pauses in [(0.1, ()), (0.001, (Turn(start, start + 8.5),))]:
        samples = np.concatenate([waveforms[0], np.zeros(SAMPLE_RATE), level * hiss])
        assert decided(samples, Turn(0.5, 1.9), Turn(start, start + 8.5)).pauses == pauses


@pytest.mark.parametrize("seconds", [0.15, 0.32, 0.45])
def test_a_recording_too_short_for_the_detector_counts_whole(waveforms, seconds):
    assert decided(waveforms[0][-round(seconds * SAMPLE_RATE) :]).speech == (Turn(0, seconds),)


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)))
def test_turns_without_spans_are_the_difference_of_their_frames(first, second):
    def between(edges):
        return [Turn(a, b) for a, b in zip(sorted(edges)[::2], sorted(edges)[1::2], strict=False)]

    left = turns_without(between(first), between(second))
    assert frames([left]) == frames([between(first)]) - frames([between(second)])
    assert all(turn.onset < turn.offset for turn in left)


def test_the_number_of_threads_is_left_alone():
    script = (
        "import torch; torch.set_num_threads(2); from gpu_utd.corpus.vad import detect_speech;"
        "detect_speech([torch.zeros(16000)]); assert torch.get_num_threads() == 2"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=DEMO.parents[1])


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_finds_the_same_speech(waveforms):
    assert agreement(detect_speech([waveform.cuda() for waveform in waveforms]), detect_speech(waveforms)) > 0.99
    assert agreement(detect_speech(waveforms, torch.device("cuda")), detect_speech(waveforms)) > 0.99
