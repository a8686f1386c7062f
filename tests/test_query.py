import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
import soundfile
import soxr
import torch
from builders import DEMO, DEMO_AUDIO, folder_of
from safetensors.torch import save_file

from gpu_utd import Settings, UtdError, discover, open_run
from gpu_utd.cli.main import main
from gpu_utd.settings import Custom, Default, Exact, Gaussian, Grid, Paper, Whisper, described, from_description

WORDS = defaultdict(list)
for line in (DEMO / "gold.wrd").read_text(encoding="utf-8").splitlines():
    name, onset, offset, word = line.split()
    WORDS[word].append((name, float(onset), float(offset)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return open_run(discover(DEMO, out=tmp_path_factory.mktemp("run")).folder)


def spans(answer):
    found = answer.fragments
    return [
        (found.ids[number], *times) for number, *times in zip(found.recording, found.onset, found.offset, strict=True)
    ]


def agreement(first, second):
    common = min(first[2], second[2]) - max(first[1], second[1])
    return (first[0] == second[0]) * max(common, 0) / (max(first[2], second[2]) - min(first[1], second[1]))


def repeated(shortest, longest):
    """Each word that one voice says three times or more, by its first occurrence."""
    for occurrences in WORDS.values():
        first, *others = occurrences
        if shortest <= first[2] - first[1] < longest and sum(each[0][:7] == first[0][:7] for each in others) >= 2:
            yield first, others


@pytest.mark.parametrize(("shortest", "longest"), [(0.2, 0.5), (0.5, 3)])
def test_the_nearest_occurrence_is_the_same_word_with_its_edges(run, shortest, longest):
    right = [
        max(agreement(spans(run.query(*first, count=1))[0], each) for each in others) > 0.6
        for first, others in repeated(shortest, longest)
    ]
    assert len(right) >= 5
    assert np.mean(right) >= 0.75


@pytest.mark.parametrize("seconds", [0.05, 0.3, 1.2, 3.0])
def test_answers_are_in_order_and_overlap_neither_each_other_nor_the_query(run, seconds):
    asked = (DEMO_AUDIO[0].stem, 0.5, 0.5 + seconds)
    answer = run.query(DEMO_AUDIO[0], *asked[1:], count=10)
    found = [asked, *spans(answer)]
    assert len(found) == 11
    assert answer.score.tolist() == sorted(answer.score, reverse=True)
    assert all(agreement(a, b) < 1e-6 for n, a in enumerate(found) for b in found[:n])


def test_a_word_cut_into_a_file_of_its_own_finds_where_it_came_from(run, tmp_path):
    for first, _ in list(repeated(0.3, 3))[:5]:
        samples, _ = soundfile.read(DEMO / "audio" / f"{first[0]}.opus")
        word = samples[int(first[1] * 16000) : int(first[2] * 16000)]
        soundfile.write(tmp_path / "word.flac", soxr.resample(word, 16000, 44100) / 3, 44100)
        assert agreement(spans(run.query(tmp_path / "word.flac", 0, len(word) / 16000))[0], first) > 0.6


def test_the_command_lists_a_terms_neighbours_and_writes_their_page(run, capsys):
    assert main(["query", f"run={run.folder}", "term=0", "count=4"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["file", *(name for name, *_ in spans(run.query_term(0, 4)))]
    assert (run.folder / "queries/term-0.tsv").read_text().splitlines() == lines
    assert lines[1].split("\t")[0] in (run.folder / "queries/term-0.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "query needs either"),
        ("term=0 audio=x onset=0 offset=1", "query needs either"),
        ("term=999999", "has no term 999999"),
        ("audio=absent.wav onset=0 offset=1", "neither a file nor the id"),
        ("audio=voice_a_01 onset=2 offset=1", "offset is 1.0; it must be from 0.05 to 3 seconds after onset"),
        ("audio=voice_a_01 onset=0 offset=60", "offset is 60.0"),
        ("audio=voice_a_01 onset=500 offset=501", "ends before 501 s"),
        ("audio=voice_a_01 onset=8:20 offset=8:21,5", "ends before 501.5 s"),
        ("audio=voice_a_01 onset=soon offset=1", "onset is soon; it must be a time"),
        ("term=0 count=0", "count is 0"),
    ],
)
def test_a_bad_query_gets_one_line(run, arguments, message, capsys):
    assert main(["query", f"run={run.folder}", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_cache_is_used_rebuilt_and_never_stale(tmp_path, monkeypatch):
    def answer():
        return spans(open_run(tmp_path / "run").query(DEMO_AUDIO[0].stem, 0.6, 1.0))

    monkeypatch.chdir(folder_of(tmp_path / "field", 4))
    discover(".", out=tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    first = answer()
    for name in ("frames", "vectors", "whitenings"):
        path = max(tmp_path.glob(f"run/cache/shards/{name}-*/*"), key=lambda path: path.stat().st_size)
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 3] + b"\xff" * 4 + whole[len(whole) // 3 + 4 :])
    assert answer() == first
    (tmp_path / "field").rename(tmp_path / "away")
    assert answer() == first
    (tmp_path / "away").rename(tmp_path / "field")
    (tmp_path / "field" / f"{DEMO_AUDIO[1].stem}.wav").unlink()
    discover("field", out="run", overwrite=True)
    assert {name for name, *_ in answer()} == {DEMO_AUDIO[number].stem for number in (0, 2, 3)}
    shutil.rmtree(tmp_path / "run/cache")
    (tmp_path / "field" / f"{DEMO_AUDIO[2].stem}.wav").unlink()
    with pytest.raises(UtdError, match=f"changed or gone: {DEMO_AUDIO[2].stem}"):
        answer()


@pytest.mark.parametrize("gone", ["run/cache", "field"])
def test_a_cache_that_cannot_be_written_costs_only_time(gone, tmp_path, monkeypatch):
    discover(folder_of(tmp_path / "field", 2), out=tmp_path / "run")
    shutil.rmtree(tmp_path / gone)

    def save_elsewhere(tensors, path):  # permissions would not stop root
        save_file(tensors, tmp_path / "absent" / path.name)

    monkeypatch.setattr("gpu_utd.runtime.cache.save_file", save_elsewhere)
    assert len(open_run(tmp_path / "run").query(DEMO_AUDIO[0].stem, 0.6, 1.0, 3).score) == 3


def test_settings_come_back_from_run_json():
    for settings in (
        Settings(),
        Settings(Paper(k=9), Whisper(layer=2), Grid(2), Gaussian(7), Exact()),
        Settings(Default(4)),
    ):
        assert from_description(json.loads(json.dumps(described(settings)))) == settings
    with pytest.raises(UtdError, match=r"was os\.system; pass it again"):
        from_description(described(Settings(embedding=Custom("os.system"))))
    model = torch.nn.Identity()
    with pytest.raises(UtdError, match="pass it again"):
        from_description(described(Settings(embedding=model)))
    assert from_description(described(Settings(embedding=model)), model).embedding is model


def test_an_open_run_outlives_its_cache_and_a_changed_recording_is_named(tmp_path):
    discover(folder := folder_of(tmp_path / "field", 3), out=tmp_path / "run")
    soundfile.write(folder / f"{DEMO_AUDIO[2].stem}.wav", np.ones(8000), 16000)
    with pytest.warns(UserWarning, match=f"changed since the run, .*: {DEMO_AUDIO[2].stem}$"):
        opened = open_run(tmp_path / "run")
    shutil.rmtree(tmp_path / "run/cache", ignore_errors=True)  # Windows keeps what is mapped
    assert len(opened.query(DEMO_AUDIO[0].stem, 0.6, 1.0, 3).score) == 3


def test_a_run_that_moved_with_its_recordings_still_has_their_sound(tmp_path, capsys):
    discover(folder_of(tmp_path / "old/field", 3), out=tmp_path / "old/runs/first")
    folder = (tmp_path / "old").rename(tmp_path / "new") / "runs/first"
    shutil.rmtree(folder / "cache")
    for number, card in enumerate(("north", "south")):  # two files of one name
        (path := tmp_path / card / "001.opus").parent.mkdir()
        shutil.copy(DEMO_AUDIO[5 + number], path)
        assert main(["query", f"run={folder}", f"audio={path}", "onset=0.6", "offset=1"]) == 0
    pages = [page.read_text(encoding="utf-8") for page in folder.glob("queries/*.html")]
    assert len(pages) == 2 and "warning" not in capsys.readouterr().err
    assert all('"warnings":[]' in page and str(tmp_path) not in page for page in pages)
    discover(tmp_path / "new/field", out=folder, overwrite=True)
    assert not list(folder.glob("queries/*"))
