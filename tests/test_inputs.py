"""Corpora that are not folders: lists of files, waveforms and frames, and plain tensors given to a stage."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
import torch
from builders import folder_of, part_of_demo
from kernel_shim import PLACES
from pretend_gpu import CUDA, pretend_gpu

from gpu_utd import Frames, Settings, Source, UtdError, Waveforms, discover, open_run
from gpu_utd.embedding.choice import make_embedder
from gpu_utd.embedding.embedder import embed_all
from gpu_utd.features.extraction import plp_frames
from gpu_utd.features.speech import speech_of_frames
from gpu_utd.search.choice import all_neighbours
from gpu_utd.segments.grid import grid_segments
from gpu_utd.selection.ranking import rank_pairs
from gpu_utd.settings import Exact, Grid, Precomputed, Syllables

COARSE = Settings(segments=Grid(8), device="cpu")


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return part_of_demo(tmp_path_factory.mktemp("field"), 6)


@pytest.fixture(scope="module")
def waveforms(field):
    return {path.stem: soundfile.read(path, dtype="float32")[0] for path in sorted(field.glob("audio/*"))}


@pytest.fixture(scope="module")
def frames(waveforms):
    return {id_: plp_frames(torch.from_numpy(each[: len(each) // 160 * 160])) for id_, each in waveforms.items()}


def pairs_of(run):
    sides = run.pairs.first, run.pairs.second
    return [
        *zip(*([side.ids[n] for n in side.recording] for side in sides), *(side.onset for side in sides), strict=True)
    ]


@pytest.mark.parametrize("place", PLACES)
def test_files_and_waveforms_give_the_folders_pairs(field, waveforms, place):
    expected = pairs_of(discover(field / "audio", COARSE))
    assert len(expected) > 20 and pairs_of(discover(field.glob("audio/*"), COARSE)) == expected
    with pretend_gpu() if place == "cpu" else nullcontext():
        on_card = {id_: torch.from_numpy(each)[None].to(CUDA) for id_, each in waveforms.items()}
        assert pairs_of(discover(on_card, COARSE)) == expected


def test_waveforms_take_any_rate_and_layout_and_their_annotations_from_anywhere(field, waveforms, tmp_path):
    expected = discover(field, COARSE)
    stereo = {
        id_: (soxr.resample(each, 16000, 44100) * 2**14).astype(np.int16)[:, None].repeat(2, 1)
        for id_, each in waveforms.items()
    }
    run = discover(Waveforms(stereo, 44100, source=Source(str(field))), COARSE, out=tmp_path)
    assert len({*pairs_of(run)[:10]} & {*pairs_of(expected)[:20]}) >= 8 and run.metrics["pairs"]["curve"]
    assert len(open_run(tmp_path).query_term(0, 3).score) == 3 and list(tmp_path.glob("clips/*"))

    speech = {each.id: [(turn.onset, turn.offset) for turn in each.speech] for each in expected.corpus.recordings}
    run = discover(Waveforms(waveforms, speech=speech, speakers=dict.fromkeys(speech, "A")), COARSE)
    assert set(run.terms.speaker) == {"A"}
    assert [each.speech for each in run.corpus.recordings] == [each.speech for each in expected.corpus.recordings]


def test_a_changed_waveform_meets_no_stale_result(waveforms, tmp_path):
    before = discover(list(waveforms.values()), COARSE, out=tmp_path)
    changed = [each[::-1] for each in waveforms.values()]
    assert pairs_of(before) != pairs_of(discover(changed, COARSE, out=tmp_path, overwrite=True))


def test_frames_need_no_audio_in_memory_or_in_files(field, frames, tmp_path):
    for id_, each in frames.items():
        torch.save(each, tmp_path / f"{id_}.pt")
    settings, silent = replace(COARSE, features=Precomputed(str(tmp_path), 100)), Source(str(field), audio=None)
    expected = pairs_of(discover(field, settings))[:10]  # whose scores also know how loud the speech is
    from_files = discover(silent, settings, out=tmp_path / "run")
    assert len({*pairs_of(from_files)[:10]} & {*expected}) >= 8
    assert from_files.metrics and not list(tmp_path.glob("run/clips/*"))
    assert pairs_of(discover(Frames(frames, 100, source=silent), COARSE)) == pairs_of(from_files)
    whole = discover(Frames(list(frames.values()), 100), COARSE)
    assert [each.speech_seconds for each in whole.corpus.recordings] == [len(each) / 100 for each in frames.values()]
    assert len(whole.terms.label) and np.isfinite(whole.terms.score).all()
    with pytest.raises(UtdError, match=r"set corpus\.vad"):
        discover(replace(silent, vad=None), settings)
    with pytest.raises(UtdError, match="needs the audio"):
        discover(Frames(frames, 100), replace(COARSE, segments=Syllables()))


def test_stages_take_plain_tensors():
    word, random = torch.randn(30, 6, generator=torch.Generator().manual_seed(1)), torch.Generator().manual_seed(0)
    speech = speech_of_frames([torch.cat([torch.randn(lead, 6, generator=random), word]) for lead in (8, 40)])
    segments = grid_segments(speech.stretches, Grid())
    vectors = embed_all(make_embedder(speech, segments, Settings()), speech.frames, segments)
    best = rank_pairs(all_neighbours(vectors, segments, Exact(), 4), speech, segments)[:1]
    starts = [int(segments.start[side] - speech.stretches.start[n]) for n, side in enumerate((best.first, best.second))]
    assert starts[1] - starts[0] == 32
    assert all_neighbours(torch.eye(3)[[0, 1, 0, 1]], None, Exact(), 1).index.flatten().tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (3, "^corpus is 3; it must be a folder, "),
        (None, "^corpus is None"),
        ([], "one tensor or array or more"),
        ({"a": "b.wav"}, "^a is a str; it must be a tensor"),
        ({"a": torch.zeros(300, 39)}, r"give features as Frames\("),
        ({"a": torch.full((16000,), torch.nan)}, "NaN"),
        (["absent.wav"], "not files: .*absent.wav"),
        (Frames([torch.zeros(300)], 100), r"must be \(frames, numbers\)"),
        (Frames([torch.zeros(300, 2)], "50"), "^rate is a str"),
        (Waveforms([np.zeros(9)], 16), "4,000 Hz or more"),
        (Waveforms([np.zeros(9)], speech={"b": [(0, 1)]}), "given for b, which the corpus lacks"),
        (Waveforms([np.zeros(9)], speech={0: [1, 0]}), "pairs of an onset"),
        (Waveforms([np.zeros(9)], speakers=["A"]), "^speakers is a list"),
    ],
)
def test_a_wrong_corpus_is_one_line(corpus, message):
    with pytest.raises(UtdError, match=message):
        discover(corpus)


def test_wrong_arguments_are_one_line(tmp_path):
    folder = folder_of(tmp_path, 1)
    for call in (
        lambda: discover(folder, {"device": "cpu"}),
        lambda: discover(folder, out=3),
        lambda: speech_of_frames([torch.zeros(9, 2), torch.zeros(9, 3)]),
        lambda: speech_of_frames(torch.zeros(9, 2), speakers=["a", "b"]),
        lambda: all_neighbours(torch.zeros(9), None, Exact(), 1),
        lambda: all_neighbours(torch.zeros(9, 2), None, "exact", 1),
    ):
        with pytest.raises(UtdError, match="must"):
            call()
