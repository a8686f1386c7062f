import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from builders import seeds, speech_of, stretch_lengths
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from gpu_utd import Settings, discover
from gpu_utd.embedding.choice import check_embedding, make_embedder, trained_pca
from gpu_utd.embedding.embedder import embed_all, repeatably
from gpu_utd.embedding.rnn import (
    CHECKPOINT,
    KEY,
    Layout,
    Network,
    checkpoint_bytes,
    load_checkpoint,
    network_embedder,
    packed,
)
from gpu_utd.errors import InputError, SettingError
from gpu_utd.features.pca import Pca
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Gaussian, Grid, Paper, Precomputed, Rnn, Whisper
from gpu_utd.tensors import Spans

FORMAT_1 = Path(__file__).with_name("rnn_format_1.safetensors")
TINY = Layout(5, width=6, code=4, state=3, channels=2, rows=3)


def network_of(seed=0, **changes):
    return repeatably(lambda: Network(replace(TINY, **changes)), seed)


def saved(folder, made_for=None, pca=None):
    (folder / CHECKPOINT).write_bytes(checkpoint_bytes(network_of(), (made_for or Settings()).features, pca, {}))
    return folder / CHECKPOINT


def one_by_one(network, frames, start, end):
    """One segment, one step and one row at a time."""
    layout, state, outputs = network.layout, None, []
    start, end = start - layout.context, end + layout.context
    for first in range(start, end, layout.step):
        code = network.encoder(frames[first : first + layout.step].reshape(1, -1))
        state = network.recurrence(code, state)[1]
        outputs += [network.readout(torch.cat([code, state], dim=1))[0]] * layout.step
    time = (torch.arange(end - start) + 0.5) / (end - start)
    bells = (torch.exp(-0.5 * ((time - (row + 0.5) / layout.rows) / layout.spread) ** 2) for row in range(layout.rows))
    return torch.cat([bell / bell.sum() @ torch.stack(outputs[: end - start]) for bell in bells])


@settings(max_examples=15)
@given(stretch_lengths, seeds, st.integers(1, 5), st.integers(1, 30), st.integers(2, 5))
@torch.no_grad()
def test_shared_recurrences_give_what_each_segment_gives_alone(lengths, seed, stride, shortest, step):
    speech, network = speech_of(lengths, seed), network_of(seed, step=step)
    segments = grid_segments(speech.stretches, Grid(stride, min(shortest, 24), 50))
    segments = segments[torch.randperm(len(segments), generator=torch.Generator().manual_seed(seed))]
    vectors = network_embedder(network).embed(speech.frames, segments)
    for vector, start, end in zip(vectors[:3], segments.start.tolist(), segments.end.tolist(), strict=False):
        torch.testing.assert_close(vector, one_by_one(network, speech.frames, start, end), atol=1e-5, rtol=0)


def test_training_and_embedding_compute_the_same():
    frames, network = speech_of([40]).frames, network_of()
    vector = network_embedder(network).embed(frames, Spans(torch.tensor([14]), torch.tensor([34])))
    torch.testing.assert_close(vector, network(frames[None, 10:38]).flatten(1))


def test_the_recurrence_runs_once_for_each_start():
    speech, network, runs = speech_of([200]), network_of(), []
    segments = grid_segments(speech.stretches, Grid())
    network.recurrence.register_forward_hook(lambda _, inputs, __: runs.append(len(inputs[0])))
    embed_all(network_embedder(network), speech.frames, segments)
    assert sum(runs) == len(segments.start.unique()) < len(segments) / 7


def test_the_joined_similarity_is_the_stated_mix_for_any_span(tmp_path):
    speech, path = speech_of([300, 200]), saved(tmp_path)
    segments = grid_segments(speech.stretches, Grid())
    spans = Spans(torch.tensor([40, 0, 11, 100]), torch.tensor([41, 33, 58, 290]))

    def cosines(embedding, spans=spans[:3]):
        vectors = embed_all(make_embedder(speech, segments, Settings(embedding=embedding)), speech.frames, spans)
        return vectors @ vectors.T

    torch.testing.assert_close(cosines(Rnn(path, 0.3)), 0.7 * cosines(Rnn(path, 0)) + 0.3 * cosines(Gaussian()))
    torch.testing.assert_close(cosines(Rnn(path), spans)[:3, :3], cosines(Rnn(path)))  # one is longer than any segment


def test_a_checkpoint_of_format_1_opens_and_gives_known_values():
    """Never write this file again: every later release must read it."""
    network, pca = load_checkpoint(str(FORMAT_1), Settings().features)
    frames = torch.sin(torch.arange(60 * 39) * 0.37).view(60, 39)
    vectors = network_embedder(network).embed(frames, Spans(torch.tensor([8, 13]), torch.tensor([28, 50])))
    known = [
        [-0.07341, -0.39297, -0.16563, -0.40716, -0.10989, -0.14061],
        [-0.12464, -0.19772, -0.15526, -0.41806, -0.1061, -0.28228],
    ]
    torch.testing.assert_close(vectors, torch.tensor(known), atol=1e-4, rtol=0)
    assert pca is None


def test_a_checkpoint_for_other_features_is_refused_before_the_corpus_is_read(tmp_path):
    saved(tmp_path, Settings(features=Whisper()))
    with pytest.raises(SettingError, match=r"trained on features=whisper .*features.layer=4.* has features=plp$"):
        discover(tmp_path / "no audio", Settings(embedding=Rnn(tmp_path)))
    with pytest.raises(SettingError, match=r"features.layer=4.* has .*features.layer=2"):
        check_embedding(Settings(features=Whisper(layer=2), embedding=Rnn(tmp_path)))


def test_precomputed_frames_may_be_elsewhere_and_take_the_checkpoints_space(tmp_path):
    pca = Pca(torch.rand(1, 9), torch.rand(9, 5))
    path = saved(tmp_path, Settings(features=Precomputed("here", 50)), pca)
    loaded = trained_pca(Rnn(path), Precomputed("there", 50))
    assert torch.equal(loaded.means, pca.means) and torch.equal(loaded.projection, pca.projection)


def test_frames_of_another_width_are_refused(tmp_path):
    speech = speech_of([40], size=6)
    with pytest.raises(SettingError, match="trained on frames of 5 numbers; these have 6"):
        make_embedder(
            speech, grid_segments(speech.stretches, Grid()), Settings(Paper(), embedding=Rnn(saved(tmp_path)))
        )


def edited(**changes):
    def edit(path):
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()[KEY])
        save_file(
            {name: each.clone() for name, each in load_file(path).items()}, path, {KEY: json.dumps(about | changes)}
        )

    return edit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4] + b"junk"), "do not match its checksum"),
        (lambda path: path.write_bytes(pickle.dumps(network_of())), "is not a file that gpu-utd train wrote"),
        (lambda path: save_file({"weight": torch.ones(2)}, path), "is not a file that gpu-utd train wrote"),
        (lambda path: path.write_bytes(packed({}, {})), "does not hold a trained network"),
        (edited(format=2), "has format 2, and this gpu_utd reads up to 1"),
        (edited(layout={"frame_size": 10**9}), "do not match its checksum"),
        (Path.unlink, f"holds no {CHECKPOINT}"),
    ],
)
def test_a_bad_checkpoint_is_refused_by_name(tmp_path, spoil, message):
    spoil(saved(tmp_path))
    with pytest.raises(InputError, match=message) as raised:
        check_embedding(Settings(embedding=Rnn(tmp_path)))
    assert str(tmp_path) in str(raised.value)
