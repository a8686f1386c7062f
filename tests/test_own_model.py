import json
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from builders import folder_of, speech_of

from gpu_utd import Settings
from gpu_utd.cli.config import Request, plan
from gpu_utd.cli.main import main
from gpu_utd.embedding.choice import check_embedding, make_embedder
from gpu_utd.embedding.embedder import embed_all
from gpu_utd.errors import SettingError
from gpu_utd.segments.grid import grid_segments
from gpu_utd.settings import Custom, Grid, Paper, described
from gpu_utd.tensors import Spans

DOCS = (Path(__file__).parents[1] / "docs" / "embeddings.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(# my_model\.py.*?)```", DOCS, re.DOTALL)[1]
COMMAND = re.search(r"gpu-utd (.*my_model\..*)", DOCS)[1].split()
SPEECH = speech_of([70, 33, 24])
SEGMENTS = grid_segments(SPEECH.stretches, Grid())


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, frames, lengths):
        return self.function(frames, lengths)


class Mean(torch.nn.Module):
    def __init__(self, size=4, label: str = "", **others):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(5, size))

    def forward(self, frames, lengths):
        assert not torch.is_grad_enabled()
        return self.layers(frames.sum(dim=1) / lengths[:, None])


def vectors_of(model, spans=SEGMENTS):
    embedder = make_embedder(SPEECH, SEGMENTS, Settings(method=Paper(), embedding=model))
    return embed_all(embedder, SPEECH.frames, spans)


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    """A working directory that holds the example of the docs, and is not on the import path."""
    (tmp_path / "my_model.py").write_text(EXAMPLE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield tmp_path
    sys.modules.pop("my_model", None)


def test_the_example_in_the_docs_runs_as_a_script(workshop, capsys):
    folder_of(workshop / "recordings", 4)
    runpy.run_path("my_model.py", run_name="__main__")
    assert int(capsys.readouterr().out.split()[0]) > 10
    assert len(EXAMPLE.splitlines()) <= 25


def test_the_command_in_the_docs_finds_words_and_records_the_model(workshop):
    assert main([*COMMAND, "out=run"]) == 0
    recorded = json.loads((workshop / "run" / "run.json").read_text())["config"]["embedding"]
    assert recorded == {"name": "custom", "target": "my_model.Slices", "arguments": {"slices": 8}}
    scores = json.loads((workshop / "run" / "metrics.json").read_text())["pairs"]
    assert scores["ned"] < 0.3 < scores["coverage"]


def test_a_module_sees_each_segment_alone_padded_with_zeros_in_eval_mode():
    module, long = Mean(), Spans(torch.tensor([20]), torch.tensor([95]))
    for spans in (SEGMENTS, long):
        vectors = vectors_of(module, spans)
        means = torch.stack([SPEECH.frames[a:b].mean(dim=0) for a, b in zip(spans.start, spans.end, strict=True)])
        torch.testing.assert_close(vectors, torch.nn.functional.normalize(module.layers[1](means)))
        assert not vectors.requires_grad


def test_a_named_model_has_the_same_random_weights_each_time():
    named, before = Custom(f"{__name__}.Mean", {"size": 7}), torch.get_rng_state()
    first = vectors_of(named)
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert first.shape[1] == 7 and torch.equal(first, vectors_of(named))


def test_a_module_is_described_by_its_class():
    assert described(Settings(embedding=Mean()))["embedding"] == {"name": "module", "target": f"{__name__}.Mean"}


def test_arguments_are_typed_unless_declared_as_text():
    typed = {"size=3": 3, "label=2024": "2024", "a=1e-3": 0.001, "b=[1,x]": [1, "x"], "c=é, (1)": "é, (1)"}
    typed |= {"d=true": True, "e=null": None, "f=a,b": "a,b", "g={n:2}": {"n": 2}}
    [(_, job)] = plan(
        Request("discover", [f"embedding._target_={__name__}.Mean", *(f"embedding.{text}" for text in typed)])
    )
    assert list(job.settings.embedding.arguments.values()) == list(typed.values())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda frames, _: frames, r"Calling returned shape \(3, 48, 5\); .* shape \(3, E\)"),
        (lambda frames, _: frames[:1, 0], r"returned shape \(1, 5\)"),
        (lambda frames, _: frames[:, 0, :0], r"returned shape \(3, 0\)"),
        (lambda frames, lengths: frames[:, : int(lengths.max()), 0], r"returned shape \(\d+, 48\); .*, 28\)"),
        (lambda frames, lengths: (frames, lengths), "returned a tuple"),
        (lambda frames, _: frames[:, 0] / frames[:, 30], "NaN or infinite"),
        (lambda frames, _: frames @ torch.ones(9, 2), r"failed on frames of shape \(3, 48, 5\): RuntimeError"),
    ],
)
def test_a_wrong_output_is_one_line(function, message):
    with pytest.raises(SettingError, match=message) as raised:
        vectors_of(Calling(function))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("embedding", "message"),
    [
        (Custom("Mean"), "it must be a name such as"),
        (Custom("no_such_module.Model"), "cannot be imported: No module named 'no_such_module'"),
        (Custom("torch.nn.Nothing"), "cannot be imported"),
        (Custom("math.pi"), "a class or a function"),
        (Custom("torch.nn.Linear", {"size": 3}), "torch.nn.Linear could not be made: TypeError.*size"),
        (Custom("collections.Counter"), "must be a torch.nn.Module"),
        (Mean, "must be a torch.nn.Module"),
        ("rnn", "embedding is 'rnn'"),
    ],
)
def test_what_is_no_model_is_refused_early(embedding, message):
    with pytest.raises(SettingError, match=message):
        check_embedding(Settings(embedding=embedding))
