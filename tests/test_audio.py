"""Decoding: every fast or partial path against a plain read of the whole file."""

import struct
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd import discover
from gpu_utd.corpus import Source, audio, decode, decoding, read_corpus, read_span
from gpu_utd.corpus.audio import PIECE, read_audio
from gpu_utd.corpus.duration import seconds_of
from gpu_utd.corpus.turns import merge_turns
from gpu_utd.errors import InputError
from gpu_utd.records import Corpus, Recording, Skipped, Turn


def sweep(seconds, rate):
    """A rising tone: no two moments are alike, so a shift in time shows."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 * time + 40 * time**2))).astype(np.float32)


def error(found, expected):
    assert len(found) == len(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def encode(path, codec, rate=48_000, seconds=5, video=False, late=0, options=None):
    with av.open(str(path), "w", options=options or {}) as container:
        sound = container.add_stream(codec, rate=rate, layout="mono")
        if video:
            picture = container.add_stream("mpeg4", rate=5, width=16, height=16)
            for _ in range(5 * seconds):
                container.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            container.mux(picture.encode())
        frame = av.AudioFrame.from_ndarray(sweep(seconds, rate)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, late * rate, Fraction(1, rate)
        container.mux(sound.encode(frame) + sound.encode())
    return path


def read_in_pieces(path, piece, spans=((0, np.inf),), threads=3):
    with ThreadPoolExecutor(threads) as pool:
        return read_audio(path, spans, pool.map if threads > 1 else map, piece)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for name, rate in [("a.wav", 16_000), ("b.wav", 44_100), ("c.flac", 8_000), ("d.ogg", 22_050), ("e.mp3", 44_100)]:
        soundfile.write(folder / name, sweep(5, rate), rate)
    soundfile.write(folder / "f.opus", sweep(5, 16_000), 16_000, format="OGG", subtype="OPUS")
    soundfile.write(folder / "g.opus", np.stack([sweep(5, 48_000)] * 2, 1), 48_000, format="OGG", subtype="OPUS")
    encode(folder / "h.m4a", "aac")
    encode(folder / "i.MP4", "aac", video=True)
    encode(folder / "j.opus", "libopus")
    return {path.name: (path, read_audio(path)[0]) for path in folder.iterdir()}


NAMES = ["a.wav", "b.wav", "c.flac", "d.ogg", "e.mp3", "f.opus", "g.opus", "h.m4a", "i.MP4", "j.opus"]


@pytest.mark.parametrize("name", NAMES)
def test_whole_spans_and_single_stretches_agree(files, name):
    path, whole = files[name]
    assert error(whole[:80_000], sweep(5, 16_000)) < 0.2
    partial, _ = read_audio(path, [(1.25, 2.0), (3.5, 4.5)])
    assert len(partial) == len(whole)
    assert not np.concatenate([partial[:20_000], partial[32_000:56_000], partial[72_000:]]).any()
    tolerance = 1e-4 if name.endswith(("wav", "flac", "ogg")) else 0.1
    for first, last in [(20_000, 32_000), (56_000, 72_000)]:
        assert error(partial[first:last], whole[first:last]) < tolerance
        assert error(read_span(path, first / 16_000, last / 16_000), whole[first:last]) < tolerance
    assert len(read_span(path, 4.5, 9)) == len(whole) - 72_000
    assert len(read_span(path, 8, 9)) == 0


@given(st.integers(0, 79_000), st.integers(100, 20_000))
def test_any_resampled_stretch_equals_resampling_everything(files, first, length):
    path, _ = files["b.wav"]
    expected = soxr.resample(soundfile.read(path, dtype="float32")[0], 44_100, 16_000)[first : first + length]
    np.testing.assert_allclose(read_span(path, first / 16_000, (first + length) / 16_000), expected, atol=1e-4)


def test_real_speech_decoded_in_part_matches_the_whole(data):
    corpus = read_corpus(Source(root=str(data / "corpora" / "mboshi")))
    for decoded in decode(Corpus(corpus.recordings[::200])):
        whole = soundfile.read(decoded.recording.path, dtype="float32")[0]
        assert len(whole) == len(decoded.samples)
        for turn in decoded.recording.speech:
            span = slice(round(turn.onset * 16_000), round(turn.offset * 16_000))
            assert error(decoded.samples[span], whole[span]) < 0.02


def test_sound_that_starts_after_the_picture_keeps_its_time(tmp_path):
    samples, _ = read_audio(encode(tmp_path / "late.mkv", "pcm_s16le", video=True, late=1))
    assert not samples[:16_000].any()
    assert error(samples[16_000:], sweep(5, 16_000)) < 0.01


def test_mp3_files_joined_end_to_end_are_read_whole(tmp_path):
    parts = [encode(tmp_path / f"{rate}.mp3", "mp3", rate, 2, options={"write_xing": "0"}) for rate in (48_000, 22_050)]
    (tmp_path / "both.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(read_audio(tmp_path / "both.mp3")[0]) / 16_000 == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("data_bytes", [0, 32_000, 900_000, 0xFFFFFFFF])
def test_wav_with_the_wrong_length(tmp_path, data_bytes):
    soundfile.write(path := tmp_path / "a.wav", sweep(3, 16_000), 16_000)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 4, min(data_bytes + 36, 0xFFFFFFFF))
    struct.pack_into("<I", content, 40, data_bytes)
    path.write_bytes(content)
    assert error(read_audio(path)[0], sweep(3, 16_000)) < 1e-3
    assert error(read_span(path, 2, 2.5), sweep(3, 16_000)[32_000:40_000]) < 1e-3
    assert seconds_of(path) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("after", [b"ID3\3\0\0\0\0\x27\x08" + bytes(5_000), b"LIST\x88\x13\0\0INFO" + bytes(4_996)])
def test_tags_after_a_wav_are_not_samples(tmp_path, after):
    soundfile.write(path := tmp_path / "a.wav", sweep(3, 16_000), 16_000)
    path.write_bytes(path.read_bytes() + after)
    assert len(read_audio(path)[0]) == 48_000


@pytest.mark.parametrize("piece", [PIECE, 20_000])
@pytest.mark.parametrize("name", ["c.flac", "d.ogg", "e.mp3", "f.opus"])
def test_a_file_cut_short_gives_what_it_holds(files, tmp_path, name, piece):
    path, whole = files[name]
    (tmp_path / name).write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    samples, _ = read_in_pieces(tmp_path / name, piece)
    assert 32_000 < len(samples) < len(whole)
    assert error(samples[:32_000], whole[:32_000]) < 0.01


@pytest.mark.parametrize(
    ("gains", "level"), [((1, 1), 1), ((1, -1), 1), ((0, 1), 0.5), ((1, -0.5), 0.75), ((0, 1, -1, 0), 0.5)]
)
@pytest.mark.parametrize("piece", [PIECE, 100_000])
def test_dead_and_inverted_channels(tmp_path, gains, level, piece):
    tone = np.concatenate([np.zeros(300_000, np.float32), sweep(20, 16_000)])
    soundfile.write(tmp_path / "a.wav", tone[:, None] * gains, 16_000)
    assert error(read_in_pieces(tmp_path / "a.wav", piece)[0], level * tone) < 1e-3


def test_a_long_stereo_file_costs_only_its_mono_samples(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 96_000, 2) as file:
        for _ in range(120):
            file.write(np.full((96_000, 2), 1_000, np.int16))
    tracemalloc.start()
    samples, _ = read_audio(tmp_path / "a.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == 120 * 16_000
    assert peak < samples.nbytes + 12e6  # the file as floats is 92 MB


def test_bad_files_are_skipped_in_order_with_reasons(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.where(np.arange(16_000) == 5, np.nan, sweep(1, 16_000)), 16_000, "FLOAT")
    (tmp_path / "b.wav").write_text("not sound")
    soundfile.write(tmp_path / "c.wav", np.full(16_000, 0.25), 16_000)
    (tmp_path / "d.wav").symlink_to("gone.wav")
    (tmp_path / "e.opus").write_bytes(b"OggS" + bytes(99))
    first, *rest = decode(read_corpus(Source(root=str(tmp_path))))
    assert np.isfinite(first.samples).all()
    assert [each.reason.split(":")[0] for each in rest] == ["unreadable", "silent", "unreadable", "unreadable"]
    (tmp_path / "a.wav").unlink()
    with pytest.raises(InputError, match=r"no recording is left to read: .*b\.wav \(unreadable"):
        discover(tmp_path)
    assert [seconds_of(tmp_path / name) for name in ("b.wav", "d.wav", "e.opus", ".")] == [0, 0, 0, 0]


def test_segments_that_all_lie_past_the_end(files):
    result = decoding.decode_recording(Recording("a", files["a.wav"][0], speech=(Turn(250, 1_100),)))
    assert isinstance(result, Skipped)
    assert "are they in seconds?" in result.reason


def test_look_ahead_is_bounded(files, monkeypatch):
    started = []
    monkeypatch.setattr(decoding, "decode_recording", lambda recording, **_: started.append(recording))
    results = decode(Corpus((Recording("a", files["a.wav"][0]),) * 1_000), threads=2)
    next(results)
    results.close()
    assert 1 <= len(started) <= 64


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8), st.sampled_from(["A", "B", None])), max_size=8))
def test_merged_turns_cover_the_union_once_and_keep_their_speakers(rows):
    turns = [Turn(onset, onset + length, speaker) for onset, length, speaker in rows]
    merged = merge_turns(turns)
    assert all(turn.onset < turn.offset for turn in merged)
    for before, after in pairwise(merged):
        assert before.offset < after.onset or (before.offset == after.onset and before.speaker != after.speaker)
    for moment in np.arange(40) + 0.5:
        given_here = {turn.speaker for turn in turns if turn.onset < moment < turn.offset}
        here = [turn.speaker for turn in merged if turn.onset < moment < turn.offset]
        assert len(here) == bool(given_here)
        if given_here - {None}:
            assert here[0] in given_here - {None}


def test_a_wav_whose_data_length_alone_is_short(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", sweep(3, 16_000), 16_000)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 40, 32_000)
    path.write_bytes(content)
    assert len(read_audio(path)[0]) == 48_000


@pytest.mark.parametrize("piece", [PIECE, 20_000])
@pytest.mark.parametrize("name", ["c.flac", "f.opus"])
def test_damage_in_the_middle_is_named_and_later_times_hold(files, tmp_path, name, piece):
    path, whole = files[name]
    content = bytearray(path.read_bytes())
    content[len(content) * 2 // 5 : len(content) * 2 // 5 + 20] = bytes(20)
    (tmp_path / name).write_bytes(content)
    samples, warnings = read_in_pieces(tmp_path / name, piece)
    assert "damaged" in warnings[0]
    assert error(samples[72_000:78_000], whole[72_000:78_000]) < 0.3


@pytest.mark.parametrize("name", NAMES)
def test_the_header_gives_the_length(files, name):
    assert seconds_of(files[name][0]) == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("frames", [0, 0xFFFFFFFF])
def test_a_flac_header_with_no_length_or_an_absurd_one(files, tmp_path, frames):
    content = bytearray(files["c.flac"][0].read_bytes())
    struct.pack_into(">I", content, 22, frames)
    (tmp_path / "a.flac").write_bytes(content)
    assert 1 < seconds_of(tmp_path / "a.flac") < 10


@given(
    name=st.sampled_from(["a.wav", "b.wav", "c.flac", "d.ogg", "f.opus", "g.opus", "j.opus"]),
    piece=st.integers(9_000, 79_999),
    edges=st.sampled_from([(0, 9), (0.3, 0.4, 0.9, 4.2), (0, 1, 1.05, 2.5, 4.9, 7)]),
)
def test_pieces_leave_no_seam_and_threads_change_nothing(files, name, piece, edges):
    path, spans = files[name][0], list(zip(edges[::2], edges[1::2], strict=True))
    samples, _ = read_in_pieces(path, piece, spans)
    np.testing.assert_array_equal(samples, read_in_pieces(path, piece, spans, threads=1)[0])
    # The rounding in Opus's speech mode keeps a trace of where the decoder began.
    np.testing.assert_allclose(samples, read_audio(path, spans)[0], atol=0.01 if name.endswith("opus") else 1e-5)


def test_all_pieces_mix_their_channels_alike(tmp_path):
    left, right = sweep(8, 16_000), -sweep(8, 16_000)
    left[40_000:60_000] = 0  # heard alone, this piece would take the right channel as the upright one
    soundfile.write(tmp_path / "a.wav", np.stack([left, right], 1), 16_000)
    np.testing.assert_allclose(read_in_pieces(tmp_path / "a.wav", 20_000)[0], (left - right) / 2, atol=1e-4)


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    """Recordings of three pieces."""
    folder, tone = tmp_path_factory.mktemp("long"), np.tile(sweep(5, 16_000), 25)
    soundfile.write(folder / "a.flac", tone, 16_000)
    soundfile.write(folder / "b.opus", tone, 16_000, format="OGG", subtype="OPUS")
    return Corpus(tuple(Recording(path.stem, path) for path in sorted(folder.iterdir())))


@pytest.mark.parametrize("number", [0, 1])
def test_the_pieces_of_one_recording_are_decoded_at_once(long_files, monkeypatch, number):
    corpus = Corpus((long_files.recordings[number],))
    (alone,) = decode(corpus, threads=1)
    all_three, work = threading.Barrier(3, timeout=30), audio._fill
    monkeypatch.setattr(audio, "_fill", lambda *arguments: (all_three.wait(), work(*arguments))[1])
    (together,) = decode(corpus, threads=3)
    assert len(alone.samples) == 125 * 16_000
    np.testing.assert_array_equal(together.samples, alone.samples)


def test_one_thread_of_torch_means_no_pool(long_files, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(decoding, "ThreadPoolExecutor", None)
    assert [each.recording.seconds for each in decode(long_files)] == [125, 125]


def test_a_long_file_that_is_read_again_by_ffmpeg_is_held_once(long_files, tmp_path):
    (tmp_path / "a.flac").write_bytes(long_files.recordings[0].path.read_bytes()[:-5_000])
    tracemalloc.start()
    samples, _ = read_audio(tmp_path / "a.flac")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 120 < len(samples) / 16_000 < 125
    assert peak < 1.6 * samples.nbytes


def test_audio_is_read_without_torch():
    script = "import sys, gpu_utd.corpus.decoding, gpu_utd.corpus.duration; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_vorbis_is_right_after_a_short_step_and_in_its_last_page(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.ogg", "w", 16_000, 1) as file:
        for block in np.random.default_rng(0).normal(0, 0.1, (75, 16_000)):
            file.write(block * np.linspace(0, 1, 16_000) ** 4)  # sharp ends make the encoder change its window
    whole = soundfile.read(path, dtype="float32")[0]
    spans = [(onset, onset + 0.25) for onset in np.arange(0, 74, 1.3)]
    samples, _ = read_audio(path, spans)
    for onset, offset in spans:
        span = slice(round(onset * 16_000), round(offset * 16_000))
        np.testing.assert_array_equal(samples[span], whole[span])
    np.testing.assert_array_equal(read_span(path, 74.9, 75), whole[-1_600:])


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize(
    "damage", [[1e30], [-1e4], [np.nan], np.frombuffer(np.random.default_rng(0).bytes(16_384), "f")]
)
def test_damaged_samples_are_silenced_and_the_file_named(tmp_path, rate, damage):
    samples = sweep(2, rate)
    samples[rate : rate + len(damage)] = damage
    soundfile.write(path := tmp_path / "a.wav", samples, rate, "FLOAT")
    found, warnings = read_audio(path)
    assert warnings == [f"{path} is damaged (some samples are far out of range); the rest of it was read"]
    assert np.abs(found).max() < 0.5
    in_memory = decoding.decode_recording(Recording("a", path, array=samples))
    assert np.abs(in_memory.samples).max() < 0.5
    assert "a is damaged" in in_memory.warnings[0]
    assert error(found[:15_900], sweep(2, 16_000)[:15_900]) < 0.01
    assert error(found[20_300:], sweep(2, 16_000)[20_300:]) < 0.01


def test_floats_on_the_scale_of_integers_are_no_damage(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", samples := 32_768 * sweep(1, 16_000), 16_000, "FLOAT")
    found, warnings = read_audio(path)
    assert (found.tolist(), warnings) == (samples.tolist(), [])


def test_small_files_that_claim_days_are_skipped_in_little_memory(tmp_path):
    for rate, count in [(1, 100_000), (100, 1_000), (2**30, 100_000)]:
        soundfile.write(tmp_path / f"{rate}.wav", sweep(10, 16_000)[:count], rate)
    with av.open(str(tmp_path / "spread.mka"), "w") as container:
        stream = container.add_stream("pcm_s16le", rate=8_000, layout="mono")
        for number in range(3_000):
            frame = av.AudioFrame.from_ndarray(sweep(0.004, 8_000)[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = 8_000, number * 59 * 8_000, Fraction(1, 8_000)
            container.mux(stream.encode(frame))
    tracemalloc.start()
    reasons = [each.reason for each in decode(read_corpus(Source(root=str(tmp_path))), threads=1)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reasons[:3] == [f"unreadable: it claims a rate of {rate:,} Hz" for rate in (1, 100, 2**30)]
    assert reasons[3].startswith("unreadable: its times spread")
    assert peak < 60e6


def test_a_flac_of_endless_silence_is_skipped(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.flac", "w", 8_000, 1) as file:
        file.write(np.zeros(1_000 * 8_000, np.int16))
    with pytest.raises(InputError, match="its times run far longer than"):
        read_audio(tmp_path / "a.flac")
