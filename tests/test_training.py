import json
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from builders import DEMO, folder_of, speech_of
from filelock import FileLock
from torch.nn.functional import normalize

from gpu_utd import Settings, Source, discover
from gpu_utd.embedding.choice import check_embedding
from gpu_utd.embedding.embedder import repeatably
from gpu_utd.embedding.rnn import CHECKPOINT, UNFINISHED, Layout, Network
from gpu_utd.errors import InputError, SettingError
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Default, Grid, Paper, Rnn
from gpu_utd.settings.commands import Training
from gpu_utd.tensors import Matches
from gpu_utd.training import data, learner, train, trainer, training_summary
from gpu_utd.training.data import split_examples
from gpu_utd.training.learner import Learner, contrastive_loss
from gpu_utd.training.state import STATE, Round
from gpu_utd.training.trainer import pairs_across

COARSE = Settings(Default(components=32), segments=Grid(8, 24, 40), device="cpu")
BRIEF = Training(rounds=2, steps=12, least_gain=0)
SMALL = {"width": 32, "code": 16, "state": 8, "channels": 8}


@pytest.fixture(scope="module", autouse=True)
def small():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "Layout", lambda size: Layout(size, **SMALL))
        patch.setattr(trainer, "SAVE_EVERY", 5)
        patch.setattr(learner, "HELD_OUT_BATCHES", 2)
        yield


@pytest.fixture(scope="module")
def source():
    return Source(str(DEMO))


@pytest.fixture(scope="module")
def trained(small, source, tmp_path_factory):
    return train(source, COARSE, BRIEF, out=tmp_path_factory.mktemp("model"))


def weights_in(folder):
    return (folder / CHECKPOINT).read_bytes()


def interrupted(source, out, at, **options):
    real = Learner.step

    def step(self, examples, round_, number, steps):
        if (round_, number) == at:
            raise KeyboardInterrupt
        real(self, examples, round_, number, steps)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", step)
        train(source, COARSE, BRIEF, out=out, **options)


def test_training_lowers_the_held_out_loss_and_its_model_finds_words(trained, source):
    assert len(trained.rounds) == 2 and trained.rounds[1].loss_after < 0.95 * trained.rounds[0].loss_before
    assert {path.name for path in trained.folder.iterdir()} - {".lock"} == {CHECKPOINT, "training.json"}
    assert json.loads((trained.folder / "training.json").read_text())["stopped"] == "training.rounds is 2"
    assert training_summary(trained)[-1].endswith(f"embedding.checkpoint={trained.folder}")
    run = discover(source, replace(COARSE, embedding=Rnn(trained.folder)))
    assert next(point for point in run.metrics["pairs"]["curve"] if point["coverage"] > 0.3)["ned"] < 0.25


def test_neither_gold_nor_cores_nor_interruptions_change_the_model(trained, source, tmp_path, monkeypatch):
    without_gold, threads, steps, real = (
        replace(source, phones=None, words=None),
        torch.get_num_threads(),
        [],
        Learner.step,
    )
    interrupted(without_gold, tmp_path, (1, 7))
    with pytest.raises(InputError, match="unfinished; run the same train command"):
        check_embedding(Settings(embedding=Rnn(tmp_path)))
    interrupted(without_gold, tmp_path, (2, 11))
    monkeypatch.setattr(Learner, "step", lambda self, *given: steps.append(given[1:3]) or real(self, *given))
    torch.set_num_threads(1 if threads > 1 else 2)
    try:
        train(without_gold, COARSE, BRIEF, out=tmp_path)
    finally:
        torch.set_num_threads(threads)
    assert steps == [(2, 10), (2, 11)]
    assert weights_in(tmp_path) == weights_in(trained.folder)


def test_nothing_is_given_up_without_overwrite(trained, tmp_path):
    audio, out = folder_of(tmp_path / "audio", 14), tmp_path / "model"
    (tmp_path / "vad.txt").write_text("".join(f"{path.stem} 0 2\n" for path in audio.iterdir()))
    out.mkdir()
    (out / CHECKPOINT).write_bytes(weights_in(trained.folder))
    with pytest.raises(InputError, match="holds a finished model"):
        train(tmp_path, COARSE, BRIEF, out=out)
    interrupted(tmp_path, out, (1, 1), overwrite=True)
    assert weights_in(out) == weights_in(trained.folder)

    (out / CHECKPOINT).unlink()
    with pytest.raises(InputError, match="unfinished training with other settings; set overwrite=true"):
        train(tmp_path, COARSE, replace(BRIEF, seed=1), out=out)
    next(audio.iterdir()).unlink()
    with pytest.raises(InputError, match="with other speech"):
        train(tmp_path, COARSE, BRIEF, out=out)
    (out / STATE).write_bytes(b"half")
    with pytest.raises(InputError, match=r"state.safetensors is damaged.*overwrite=true"):
        train(tmp_path, COARSE, BRIEF, out=out)
    train(tmp_path, COARSE, replace(BRIEF, rounds=1), out=out, overwrite=True)
    assert (out / CHECKPOINT).exists() and not (out / UNFINISHED).exists()


def test_what_cannot_be_trained_is_one_line_and_leaves_no_folder(source, tmp_path):
    with pytest.raises(InputError, match=r"^the corpus has \d\.\d s of speech; training needs 20 s or more$"):
        train(folder_of(tmp_path / "audio", 1), out=tmp_path / "model")
    with pytest.raises(InputError, match=r"^the speech gives \d+ segments; training needs 100$"):
        train(source, Settings(segments=Grid(1000)), out=tmp_path / "model")
    with pytest.raises(SettingError, match="method is paper"):
        train(source, Settings(Paper()), out=tmp_path / "model")
    assert not (tmp_path / "model").exists()
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="another run is writing"):
        train(source, out=tmp_path)


@pytest.mark.parametrize(
    ("losses", "reason"),
    [([], None), ([1, 1.7], None), ([1, 1.9], "by less than"), ([1, 2.1], "was undone"), ([1, 1, 1], "rounds is 3")],
)
def test_when_training_stops(losses, reason):
    stopped = trainer.reason_to_stop([Round(9, 9, 2.0, loss) for loss in losses], Training(rounds=3, least_gain=0.1))
    assert reason in stopped if reason else stopped is None


def random_examples(device="cpu"):
    speech = speech_of([900] * 8, size=39)
    segments = grid_segments(speech.stretches, Grid())
    first, second = torch.randint(len(segments), (2, 2000), generator=torch.Generator().manual_seed(0)).to(device)
    return speech.frames.to(device), segments.to(device), Matches(first, second, first.float())


def learner_of(frames):
    return Learner(repeatably(lambda: Network(Layout(39, **SMALL))), data.Batcher(frames, 4, True), Training())


@pytest.mark.parametrize("after", [9.0, math.nan])
def test_a_round_that_does_harm_is_undone(tmp_path, monkeypatch, after):
    frames, segments, pairs = random_examples()
    pupil, losses = learner_of(frames), iter([1.0, after])
    before = [weight.clone() for weight in pupil.weights]
    monkeypatch.setattr(pupil, "held_out_loss", lambda _: next(losses))
    state = trainer.State({}, [Round(9, 9, 2.0, 1.0)], pairs=pairs)
    if math.isnan(after):
        with pytest.raises(SettingError, match=r"round 2 learned nothing; try a lower training.learning_rate"):
            trainer.run_round(state, pupil, segments, 2, tmp_path, trainer.Stopwatch())
    else:
        trainer.run_round(state, pupil, segments, 2, tmp_path, trainer.Stopwatch())
        assert all(map(torch.equal, before, pupil.weights))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_mixed_precision_learns_what_full_precision_does(device, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    frames, segments, pairs = random_examples(device)
    examples, losses, types = split_examples(pairs[:0], segments)[0], [], []
    for mixed in [(), (device,)]:
        monkeypatch.setattr(learner, "MIXED_PRECISION", mixed)
        pupil = learner_of(frames)
        pupil.network.readout.register_forward_hook(lambda _, __, output: types.append(output.dtype))
        before = pupil.held_out_loss(examples)
        for step in range(4):
            pupil.step(examples, 1, step, 100)
        losses.append(before - pupil.held_out_loss(examples))
    assert (types[0], types[-1]) == (torch.float32, torch.float16) and pupil.state()[1]["scale"] > 1
    assert losses[0] > 0 and losses[1] == pytest.approx(losses[0], rel=0.1)


def test_held_out_speech_is_in_no_pair_that_is_learned():
    _, segments, pairs = random_examples()
    taught, held = split_examples(pairs, segments)
    held_keys = held.singles.start * 100 + held.singles.length
    assert not torch.isin(taught.start * 100 + taught.length, held_keys).any()
    assert torch.isin(held.start * 100 + held.length, held_keys).any(dim=0).all()
    assert len(taught.weight) + len(held.weight) == len(pairs) and 0.02 < len(held_keys) / len(segments) < 0.05


def test_the_two_views_of_a_pair_show_the_same_part_of_it(monkeypatch):
    monkeypatch.setattr(data, "JITTER", 0)
    monkeypatch.setattr(data, "noised", lambda views, *_: views)
    _, segments, _ = random_examples()
    first, second = (
        int(((segments.length == length) & (segments.start > at)).nonzero()[0])
        for length, at in [(48, 999), (32, 2999)]
    )
    examples, _ = split_examples(Matches(torch.tensor([first]), torch.tensor([second]), torch.ones(1)), segments)
    for seed in range(5):
        rows = data.Batcher(torch.arange(9000.0)[:, None], 4, False).draw(examples, seed).view(2, data.PAIRS, -1)
        share = (rows[:, : -data.COPIES] + 0.5 - examples.start[..., None]) / examples.length[..., None]
        assert (share[0] - share[1]).abs().max() < 1 / 32 and 0 <= share.min() < share.max() <= 1
        assert (rows[0] - rows[1])[-data.COPIES :].abs().max() <= data.CROPS[1] * math.sinh(data.STRETCH) + 1


def test_a_warp_moves_the_peak_of_a_spectrum_as_stated():
    axis, order = torch.linspace(0, math.pi, 2000), torch.arange(1, 13)
    cepstra = 0.8**order * torch.cos(order * 1.2) / order  # a resonance at 1.2
    maps = data.warp_maps(torch.tensor([[0.0], [0.15]]))
    torch.testing.assert_close(maps[0], torch.eye(12), atol=1e-5, rtol=0)
    before, after = axis[(cepstra @ maps @ torch.cos(order[:, None] * axis)).argmax(dim=1)].tolist()
    assert after + 0.15 * math.sin(after) == pytest.approx(before, abs=0.02)


def test_the_loss_is_that_of_guessing_when_all_vectors_are_alike():
    assert contrastive_loss(torch.ones(16, 3)) == pytest.approx(math.log(8))
    assert contrastive_loss(torch.eye(8).repeat(2, 1)) < 1e-3


def test_pairs_across_voices_are_found_behind_closer_ones_within_a_voice():
    speech = speech_of([200] * 8, size=39)
    segments = grid_segments(speech.stretches, Grid())
    speaker, place = speech.stretches.speaker[segments.stretch], torch.arange(len(segments)) % (len(segments) // 8)
    words = torch.randn(len(segments) // 8, 64, generator=torch.Generator().manual_seed(0))
    vectors = normalize(words[place] + 0.3 * speaker[:, None])
    empty = Matches(place[:0], place[:0], vectors[:0, 0])
    found = pairs_across(SimpleNamespace(segments=segments, vectors=vectors, matches=empty), speech)
    assert (speaker[found.first] != speaker[found.second]).all()
    assert len(found) > 50 and (place[found.first] == place[found.second])[:50].all()
