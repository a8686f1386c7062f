import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
from builders import DEMO_AUDIO, folder_of, noise

from gpu_utd import Settings, Source, discover
from gpu_utd.corpus import read_corpus
from gpu_utd.pipeline import read_speech


def heard(source):
    return read_speech(read_corpus(source), Settings(), torch.device("cpu"))[0]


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
    ("copy", "segments", "kept"),
    [
        ("backup/s.flac", ["0.2 1.5", "0.2 3.0"], ["backup/s"]),
        ("backup/s.mp3", ["0.2 3.0", "1.9 2.9"], ["s"]),
        ("backup/s.mp3", ["0.2 -1", "0.2 -1"], ["s"]),
        ("backup/s.flac", ["0.2 1.5", "1.6 3.0"], ["backup/s", "s"]),  # no speech is there twice
        ("other.flac", ["0.2 9", "4 40"], ["other"]),
    ],
)
def test_a_copy_with_segments_of_its_own(tmp_path, copy, segments, kept):
    parts = DEMO_AUDIO[: 12 if copy.startswith("other") else 1]
    (tmp_path / "backup").mkdir()
    for name in ("s.wav", copy):
        soundfile.write(tmp_path / name, np.concatenate([soundfile.read(path)[0] for path in parts]), 16000)
    (tmp_path / "vad.txt").write_text(f"s {segments[0]}\n{copy} {segments[1]}\n")
    assert [recording.id for recording in heard(Source(root=tmp_path)).recordings] == kept


def test_a_second_take_with_the_same_name_and_length_stays(tmp_path):
    samples = soundfile.read(DEMO_AUDIO[0])[0]
    time = np.arange(len(samples))
    for name, take in {"a": samples, "b": np.interp(time + 150 * np.sin(time / 3000), time, samples)}.items():
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "s.wav", take, 16000)
    (tmp_path / "vad.txt").write_text("a/s 0.2 3\nb/s 0.3 2\n")
    assert heard(Source(root=tmp_path)).skipped == ()


def test_speakers_who_read_the_same_prompts_are_not_decoded_again(tmp_path, monkeypatch):
    for name, path in zip("ab", DEMO_AUDIO, strict=False):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "s.wav", soundfile.read(path)[0][:40000], 16000)
    (tmp_path / "vad.txt").write_text("a/s 0.1 2.5\nb/s 0.05 2.45\n")
    monkeypatch.delattr("gpu_utd.corpus.duplicates.read_span")
    assert heard(Source(root=tmp_path)).skipped == ()


def test_a_good_copy_stands_in_for_a_file_that_cannot_be_read(tmp_path):
    soundfile.write(tmp_path / "s.mp3", soundfile.read(DEMO_AUDIO[0])[0], 16000)
    (tmp_path / "s.wav").write_bytes(b"lost" * 500)
    corpus = heard(Source(root=tmp_path))
    assert [recording.path.name for recording in corpus.recordings] == ["s.mp3"]
    assert [(each.path, each.reason[:10]) for each in corpus.skipped] == [(str(tmp_path / "s.wav"), "unreadable")]


def test_detected_speech_gets_its_timed_speakers(tmp_path):
    soundfile.write(tmp_path / "s.wav", soundfile.read(DEMO_AUDIO[0])[0], 16000)
    (tmp_path / "speakers.tsv").write_text("id,start,end,speaker\ns,0,2,Ana\ns,2,4,Ben\n")
    (recording,) = heard(Source(root=tmp_path)).recordings
    assert {(turn.speaker, turn.offset <= 2) for turn in recording.speech} == {("Ana", True), ("Ben", False)}
