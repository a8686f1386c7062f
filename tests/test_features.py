import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from builders import DEMO_AUDIO, noise, seeds, speech_of, stretch_lengths
from hypothesis import given

from gpu_utd.features.clips import EDGE, cut_clips
from gpu_utd.features.cmvn import PRIOR_FRAMES, normalise
from gpu_utd.features.extraction import extract_speech
from gpu_utd.records import Recording, Turn
from gpu_utd.settings import Plp

# Frame 20 of `buzz`, from: compute-plp-feats --dither=0 --snip-edges=false | add-deltas
KALDI_FRAME = [
    22.364, -0.7727, -1.3179, -0.6894, -0.3929, -1.0697, -0.3634, -0.1639, -0.8266, 0.1855, -0.136, -0.2539, 0.3407,
    0.0024, 0.0056, -0.0416, 0.0526, -0.0745, 0.0098, 0.027, -0.0734, 0.0467, -0.0292, -0.0297, 0.04, -0.0018,
    0.0025, 0.0063, -0.0047, -0.0065, 0.0104, -0.0172, 0.013, -0.0108, 0.0051, -0.007, -0.0165, 0.013, -0.0164,
]  # fmt: skip


def buzz():
    time = np.arange(8000) / 16000
    harmonics = sum(np.sin(2 * np.pi * n * (110 * time + 150 * time**2)) / n for n in range(1, 20))
    return (np.round((0.1 * harmonics * (1 + time) + noise(0.5) / 10) * 32768) / 32768).astype(np.float32)


def extracted(*parts):
    heard = [(Recording(str(n), Path(), speech=tuple(turns)), samples) for n, (samples, turns) in enumerate(parts)]
    return extract_speech(cut_clips(heard), Plp(), torch.device("cpu"))


def whole(samples):
    return extracted((samples, [Turn(0, len(samples) / 16000)])).frames[EDGE:-EDGE]


def test_plp_matches_a_frame_from_kaldi():
    np.testing.assert_allclose(whole(buzz())[20], KALDI_FRAME, atol=3e-4)


@pytest.mark.skipif(not shutil.which("compute-plp-feats"), reason="Kaldi is not installed")
def test_plp_matches_kaldi_on_speech(tmp_path):
    samples = soundfile.read(DEMO_AUDIO[0], frames=40_000)[0] + noise(2.5) / 100  # Kaldi gives NaN on digital silence
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    command = "echo a a.wav | compute-plp-feats --dither=0 --snip-edges=false scp:- ark:- | add-deltas ark:- ark,t:-"
    text = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    expected = np.array(text.split()[2:-1], dtype=float).reshape(-1, 39)
    ours = whole(soundfile.read(tmp_path / "a.wav", dtype="float32")[0])
    np.testing.assert_allclose(ours[6 : len(ours) - 6], expected[6 : len(ours) - 6], atol=1e-3)


def test_a_turn_has_the_frames_of_its_recording_whatever_is_beside_it():
    speech = extracted((noise(1), [Turn(0.1, 0.9)]), (buzz(), [Turn(0.15, 0.2), Turn(0.3, 0.4)]))
    last = speech.stretches[2]
    assert (int(last.recording), int(last.onset), int(last.length)) == (1, 30, 10)
    torch.testing.assert_close(speech.frames[last.start - 4 : last.end + 4], whole(buzz())[26:44], atol=1e-4, rtol=0)


def test_digital_silence_stays_finite():
    speech = extracted((np.zeros(16000, np.float32), [Turn(0, 1)]), (buzz(), [Turn(0, 0.5)]))
    assert normalise(speech, "recording").frames.isfinite().all()
    assert normalise(speech, "speaker").frames.isfinite().all()


def spoken(speech, chosen):
    stretches = speech.stretches[chosen]
    return torch.cat([speech.frames[start:end] for start, end in zip(stretches.start, stretches.end, strict=True)])


@given(stretch_lengths, seeds)
def test_each_voice_gets_zero_mean_and_unit_variance(lengths, seed):
    speech = normalise(speech_of([length + 9 for length in lengths], seed), "speaker")
    for speaker in speech.stretches.speaker.unique():
        frames = spoken(speech, speech.stretches.speaker == speaker)
        assert frames.mean(0).abs().max() < 1e-4
        assert (frames.std(0, correction=0) - 1).abs().max() < 1e-3


@given(stretch_lengths, seeds)
def test_a_take_leans_on_its_voice_and_the_corpus(lengths, seed):
    speech = speech_of(lengths, seed)
    stretches = speech.stretches
    everything = spoken(speech, slice(None))
    mean, square = everything.mean(0), everything.square().mean(0)
    for group in (stretches.speaker == 0, stretches.recording == 0):
        frames = spoken(speech, group)
        mean = (frames.sum(0) + PRIOR_FRAMES * mean) / (len(frames) + PRIOR_FRAMES)
        square = (frames.square().sum(0) + PRIOR_FRAMES * square) / (len(frames) + PRIOR_FRAMES)
    rows = int(stretches.end[0]) + EDGE
    expected = (speech.frames[:rows] - mean) / (square - mean**2).sqrt()
    torch.testing.assert_close(normalise(speech, "recording").frames[:rows], expected, atol=1e-4, rtol=1e-4)
