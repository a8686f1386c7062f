"""Sound that was recorded twice counts once; speech that was said twice stays."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
from builders import DEMO, DEMO_AUDIO, folder_of, noise
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from gpu_utd import Settings, Source, discover
from gpu_utd.corpus import read_corpus
from gpu_utd.corpus.duplicates import END, KIND, OUTSIDE, SPEECH, find_matches
from gpu_utd.pipeline import pipeline_for, read_speech
from gpu_utd.records import Corpus

CPU = torch.device("cpu")


def sound(*numbers):
    return np.concatenate([soundfile.read(DEMO_AUDIO[number])[0] for number in numbers])


def kept(source):
    corpus = source if isinstance(source, Corpus) else read_corpus(source)
    return pipeline_for(Settings(), CPU, listed=corpus).corpus


def written(folder, sounds, marked=False):
    """With `marked`, each recording is one speech segment."""
    for name, samples in sounds.items():
        soundfile.write(folder / f"{name}.wav", samples, 16000, "FLOAT")
    if marked:
        (folder / "vad.txt").write_text("".join(f"{name} 0 -1\n" for name in sounds))
    return Source(root=folder)


def spoken_within(recording, onset, offset):
    return sum(max(min(turn.offset, offset) - max(turn.onset, onset), 0) for turn in recording.speech)


def across_the_room(samples, seed):
    echo = noise(0.4, seed) * np.exp(-np.arange(6400) / 700)
    echo = np.r_[1, 0.7 * echo / np.linalg.norm(echo)]
    drifting = soxr.resample(fftconvolve(samples, echo)[: len(samples)], 16000, 16001.6)
    return drifting / 3 + noise(len(drifting) / 16000 + 1, seed)[: len(drifting)] * samples.std()


def skipped(run):
    return {each.path.rpartition("/")[2]: each.reason for each in run.corpus.skipped}


def test_copies_are_named_and_change_nothing(tmp_path):
    folder = folder_of(tmp_path, 5)
    clean = discover(folder)
    ids = [path.stem for path in DEMO_AUDIO[:5]]
    first, second, third, fourth, _ = (soundfile.read(path)[0] for path in DEMO_AUDIO[:5])
    soundfile.write(folder / "a.mp3", soxr.resample(first, 16000, 44100) / 2, 44100)
    soundfile.write(folder / "b.ogg", np.pad(-second, (777, 300)), 16000)
    soundfile.write(folder / "over the telephone.wav", soxr.resample(third, 16000, 8000), 8000, "ULAW")
    soundfile.write(folder / "d.opus", fourth, 16000, format="OGG", subtype="OPUS", compression_level=0.97)
    shutil.copy(folder / f"{ids[0]}.wav", folder / f"Copy of {ids[0]}.wav")
    run = discover(folder)
    copied = {"a.mp3": 0, "b.ogg": 1, "over the telephone.wav": 2, "d.opus": 3, f"Copy of {ids[0]}.wav": 0}
    assert skipped(run) == {name: f"a copy of {ids[number]}" for name, number in copied.items()}
    assert [recording.id for recording in run.corpus.recordings] == ids
    assert run.pairs.first.recording.tolist() == clean.pairs.first.recording.tolist()
    assert run.pairs.score == pytest.approx(clean.pairs.score, abs=1e-4)


def test_a_second_take_stays_even_with_the_same_length_and_loud_prompt(tmp_path):
    samples = soundfile.read(DEMO_AUDIO[0])[0]
    time = np.arange(len(samples))
    retaken = np.interp(time + 150 * np.sin(time / 3000), time, samples)  # the pace and pitch wander by 5%
    prompt = noise(1) * 5
    for name, take in {"first": samples, "second": retaken}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate([prompt, take / 2]), 16000)
    assert skipped(discover(tmp_path)) == {}


@pytest.mark.parametrize(
    ("copy", "segments", "ids"),
    [
        ("backup/s.flac", ["0.2 1.5", "0.2 3.0"], ["backup/s"]),
        ("backup/s.mp3", ["0.2 3.0", "1.9 2.9"], ["s"]),
        ("backup/s.mp3", ["0.2 -1", "0.2 -1"], ["s"]),
        ("backup/s.flac", ["0.2 1.5", "1.6 3.0"], ["backup/s", "s"]),  # no speech is there twice
        ("other.flac", ["4.5 9", "4 40"], ["other"]),
    ],
)
def test_a_copy_with_segments_of_its_own(tmp_path, copy, segments, ids):
    parts = DEMO_AUDIO[: 12 if copy.startswith("other") else 1]
    (tmp_path / "backup").mkdir()
    for name in ("s.wav", copy):
        soundfile.write(tmp_path / name, np.concatenate([soundfile.read(path)[0] for path in parts]), 16000)
    (tmp_path / "vad.txt").write_text(f"s {segments[0]}\n{copy} {segments[1]}\n")
    assert [recording.id for recording in kept(Source(root=tmp_path)).recordings] == ids


def test_a_second_take_with_the_same_name_and_length_stays(tmp_path):
    samples = soundfile.read(DEMO_AUDIO[0])[0]
    time = np.arange(len(samples))
    for name, take in {"a": samples, "b": np.interp(time + 150 * np.sin(time / 3000), time, samples)}.items():
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "s.wav", take, 16000)
    (tmp_path / "vad.txt").write_text("a/s 0.2 3\nb/s 0.3 2\n")
    assert kept(Source(root=tmp_path)).skipped == ()


def test_a_good_copy_stands_in_for_a_file_that_cannot_be_read(tmp_path):
    soundfile.write(tmp_path / "s.mp3", soundfile.read(DEMO_AUDIO[0])[0], 16000)
    (tmp_path / "s.wav").write_bytes(b"lost" * 500)
    corpus = kept(Source(root=tmp_path))
    assert [recording.path.name for recording in corpus.recordings] == ["s.mp3"]
    assert [(each.path, each.reason[:10]) for each in corpus.skipped] == [(str(tmp_path / "s.wav"), "unreadable")]


def test_detected_speech_gets_its_timed_speakers(tmp_path):
    soundfile.write(tmp_path / "s.wav", soundfile.read(DEMO_AUDIO[0])[0], 16000)
    (tmp_path / "speakers.tsv").write_text("id,start,end,speaker\ns,0,2,Ana\ns,2,4,Ben\n")
    (recording,) = kept(Source(root=tmp_path)).recordings
    assert {(turn.speaker, turn.offset <= 2) for turn in recording.speech} == {("Ana", True), ("Ben", False)}


@pytest.mark.parametrize("marked", [False, True])
def test_excerpts_and_other_recorders_are_named_and_change_nothing(tmp_path, marked):
    whole, other = sound(*range(6)), sound(6, 7)
    clean = read_speech(read_corpus(written(tmp_path, {"whole": whole, "z": other}, marked)), Settings(), CPU)[1]
    again = {"cut": whole[6_401:], "excerpt": whole[100_123:160_000], "far": across_the_room(whole, 0)[4_800:]}
    source = written(tmp_path, {"whole": whole, "z": other, **again}, marked)
    corpus, speech = read_speech(read_corpus(source), Settings(), CPU)
    assert [each.id for each in corpus.recordings] == ["whole", "z"]
    assert [each.reason.partition(":")[0] for each in corpus.skipped] == ["it repeats whole"] * 3
    assert speech.stretches.onset.tolist() == clean.stretches.onset.tolist()
    torch.testing.assert_close(speech.frames[speech.stretches.start], clean.frames[clean.stretches.start])


def test_takes_that_overlap_keep_all_their_speech_once(tmp_path):
    whole = sound(*range(8))
    source = written(tmp_path, {"a": whole[:240_000], "b": whole[144_000:]}, marked=True)
    corpus, speech = read_speech(read_corpus(source), Settings(), CPU)
    assert sum(each.speech_seconds for each in corpus.recordings) == pytest.approx(len(whole) / 16000, abs=0.4)
    (warning,) = corpus.warnings
    assert "recorded twice" in warning
    assert "a (" in warning
    assert "also in b" in warning
    # What is left is laid out and normalised as if no more had been marked.
    rows = (f"{each.id} {turn.onset} {turn.offset}\n" for each in corpus.recordings for turn in each.speech)
    (tmp_path / "vad.txt").write_text("".join(rows))
    marked = read_speech(read_corpus(source), Settings(), CPU)[1]
    assert speech.stretches.onset.tolist() == pytest.approx(marked.stretches.onset.tolist(), abs=2)
    moments = speech.stretches.onset + 10
    found, expected = (each.frames[each.stretches.start - each.stretches.onset + moments] for each in (speech, marked))
    assert (found - expected).abs().mean() < 0.005


def junk(kind):
    time = np.arange(19_200) / 16000
    pitch = {
        "ringtone": np.repeat([660, 990, 780, 1320, 880, 590, 1180, 740], 2_400),
        "rooster": np.interp(time, [0, 0.15, 0.3, 0.5, 1, 1.2], [450, 620, 520, 700, 660, 480]),
        "beep": np.full(4_800, 2_000),
    }[kind]
    return 0.15 * sum(np.sin(2 * np.pi * k * pitch.cumsum() / 16000) / k for k in (1, 2, 3))


@pytest.mark.parametrize("kind", ["intro", "ringtone", "rooster", "beep"])
def test_a_sound_that_comes_back_stays_once_at_most(tmp_path, kind):
    added, sounds, onsets = sound(40)[4_000:30_000] if kind == "intro" else junk(kind), {}, {}
    for number in range(6):
        samples, at = sound(2 * number, 2 * number + 1), 16_000 + 1_777 * number
        samples[at : at + len(added)] = added + samples[at : at + len(added)] * (kind != "intro")
        sounds[f"r{number}"], onsets[f"r{number}"] = samples, at / 16000
    corpus, length = kept(written(tmp_path, sounds, marked=True)), len(added) / 16000
    left = sorted(spoken_within(each, onsets[each.id], onsets[each.id] + length) for each in corpus.recordings)
    assert max(left[:-1]) < 0.2
    assert all(each.speech_seconds > each.seconds - length - 0.7 for each in corpus.recordings)
    assert sum(name in " ".join(corpus.warnings) for name in sounds) == 6


def test_a_jingle_that_comes_back_within_one_recording(tmp_path):
    jingle = sound(40)[4_000:44_000]
    (recording,) = kept(written(tmp_path, {"a": np.r_[jingle, sound(0), jingle, sound(1)]}, marked=True)).recordings
    assert recording.seconds - recording.speech_seconds == pytest.approx(len(jingle) / 16000, abs=0.5)
    assert spoken_within(recording, 0, 2) == 2


def test_a_word_between_two_recorded_prompts_stays(tmp_path):
    def trial(number):
        pause, word = noise(1.5, number) / 100, sound(number)[8_000:16_000]
        pause[4_000 * number :][: len(word)] += word
        return np.r_[sound(40)[4_000:30_000], pause, sound(41)[4_000:30_000]]

    corpus = kept(written(tmp_path, {f"r{number}": trial(number) for number in range(5)}, marked=True))
    for number, recording in enumerate(corpus.recordings):
        assert spoken_within(recording, 1.625 + number / 4, 2.125 + number / 4) > 0.4
    assert [each.speech_seconds < 1.7 for each in corpus.recordings] == [False] + [True] * 4


@pytest.mark.parametrize("kind", ["hum", "cricket"])
def test_a_sound_that_is_always_there_makes_no_copies(tmp_path, kind):
    time = np.arange(80_000) / 16000
    hum, cricket = sum(np.sin(2 * np.pi * 50 * k * time) for k in (6, 9, 13)), np.sin(2 * np.pi * 4300 * time)
    background = 0.03 * hum if kind == "hum" else 0.1 * cricket * (time % 0.25 < 0.09)
    sounds = {f"r{n}": sound(3 * n, 3 * n + 1, 3 * n + 2)[:80_000] + background for n in range(5)}
    assert [each.speech_seconds for each in kept(written(tmp_path, sounds, marked=True)).recordings] == [5] * 5


def test_sentences_that_are_said_again_stay(data):
    mboshi = read_corpus(Source(root=data / "corpora" / "mboshi")).recordings
    takes = {}
    for recording in mboshi:
        takes.setdefault((recording.speaker, *(each.text for each in recording.translations)), []).append(recording)
    again = tuple(each for group in takes.values() if len(group) > 1 for each in group)[:100]
    assert len(again) > 50
    for corpus in (Corpus(again), read_corpus(Source(root=DEMO))):
        result = kept(corpus)
        assert (result.skipped, result.warnings) == ((), corpus.warnings)


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([50, 10_000]))
def test_the_steps_that_were_copied_are_found_in_any_number_of_parts(seed, copies, at_once):
    random = np.random.default_rng(seed)
    rows = random.integers(200, 2_600, (copies + 1, 200, 4)).astype(np.int16)
    rows[..., KIND], rows[:, -1] = SPEECH, (0, 0, 0, END)
    rows[0, 80:90] = 0, 0, 0, OUTSIDE
    expected = np.zeros(rows.shape[:2], bool)
    for number, at in enumerate(random.integers(0, 130, copies), 1):
        rows[number, at : at + 60] = np.where(rows[0, 50:110], rows[0, 50:110], rows[number, at : at + 60])
        expected[number, at : at + 60] = rows[0, 50:110, KIND] == SPEECH  # speech that only the copy has must stay
    found, _ = find_matches(rows.reshape(-1, 4), at_once)
    assert found[expected.ravel()].all()
    assert found.sum() <= expected.sum() + 20 * copies  # neighbours that agree by chance, and a bridged gap
    assert not found[:200].any()
