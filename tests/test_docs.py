import re
import shlex
import shutil
import sys
from pathlib import Path
from string import Template

import numpy as np
import pytest
import soundfile
from builders import DEMO_AUDIO, part_of_demo
from pympi.Elan import Eaf

import gpu_utd
from gpu_utd.cli import config
from gpu_utd.cli.main import EXAMPLES, main
from gpu_utd.settings import Training

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = (
    "corpora",
    "embeddings",
    "evaluation",
    "features",
    "guide",
    "python",
    "query",
    "research",
    "scale",
    "segmentation",
    "settings",
    "README",
)
# Examples that need a card, a cluster, a download or a published corpus are checked, but not run.
NOT_RUN = re.compile(r"device=.?cuda|cluster=|whisper|[pP]retrained|buckeye|mandarin|experiment=")
COMMAND = re.compile(r"(?:^|&& )(?:\S*/)?(?:gpu-utd|python -m gpu_utd) (?!\[COMMAND)(.*)", re.MULTILINE)
RECORDINGS = 4  # of the demo's


def commands(code):
    code = Template(code.replace("\\\n", " ")).safe_substitute(head="localhost", port=6379)  # a job script's variables
    return [shlex.split(line, comments=True) for line in COMMAND.findall(code)]


def examples(page):
    """In the page's order: each block of Python as text, and each gpu-utd command as a list of arguments."""
    found = []
    text = page.read_text(encoding="utf-8")
    for language, block, inline in re.findall(r"```(\w*)\n(.*?)```|`([^`]+)`", text, re.DOTALL):
        found += [block] if language == "python" else commands(block or " ".join(inline.split()))
    return found


def is_run(page, example):
    return page.stem in TUTORIALS and not NOT_RUN.search(str(example))


def save_modules(page):
    """A block that starts with `# NAME.py` is a file that the reader saves."""
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        Path(name).write_text(code, encoding="utf-8")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # the command line adds the working directory
    yield
    sys.modules.pop("my_model", None)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """A few of the demo's recordings, under each name that the docs give to a reader's own files."""
    home = tmp_path_factory.mktemp("reader")
    demo, ids = part_of_demo(home / "demo", RECORDINGS), [path.stem for path in DEMO_AUDIO[:RECORDINGS]]
    audio = demo / "audio"
    for gold in demo.glob("gold.*"):
        shutil.copy(gold, home)
    for name, original in {"DIR": demo, "recordings": demo, "card1": audio, "fieldwork": audio}.items():
        shutil.copytree(original, home / name)
    shutil.copy(audio / f"{ids[0]}.wav", home / "fieldwork/story.wav")
    for name in ("elan", "frames"):
        (home / name).mkdir()
    for seed, id_ in enumerate(ids):
        seconds = soundfile.info(audio / f"{id_}.wav").duration
        np.save(home / f"frames/{id_}.npy", np.random.default_rng(seed).normal(size=(round(50 * seconds), 16)))
        eaf = Eaf()
        eaf.add_linguistic_type("translation", "Symbolic_Association", timealignable=False)
        eaf.add_tier("translation", "translation", "default")
        eaf.add_annotation("default", 100, int(1000 * seconds), "speech")
        eaf.add_ref_annotation("translation", "default", 200, "le phare")
        eaf.to_file(home / f"elan/{id_}.eaf")
        (home / "grids").mkdir(exist_ok=True)
        eaf.to_textgrid(filtin=["default"]).to_file(home / f"grids/{id_}.TextGrid")
    for name in ("FILE", "found.class"):
        (home / name).write_text(f"Class 0\n{ids[0]} 1.0 1.4\n{ids[1]} 1.0 1.4\n\n", encoding="utf-8")
    return home


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_commands_are_found_however_they_are_written(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "`gpu-utd` or `.venv/bin/gpu-utd\na=1`\n```sh\npip install . && gpu-utd 'b=x y'  # why\n"
        "python -m gpu_utd train \\\n  c=3\ngpu-utd [COMMAND] KEY=VALUE\n```\n```python\npass\n```\n"
    )
    assert examples(page) == [["a=1"], ["b=x y"], ["train", "c=3"], "pass\n"]


def test_commands_that_are_not_run_have_known_keys_and_valid_values(elsewhere, monkeypatch):
    monkeypatch.setattr(config, "launch", config.plan)
    for page in PAGES:
        save_modules(page)
    written = [each for page in PAGES for each in examples(page) if isinstance(each, list) and not is_run(page, each)]
    in_help = commands(EXAMPLES.replace("\n  ", "\n"))
    assert written and in_help
    assert [arguments for arguments in written + in_help if main(arguments) != 0] == []


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_page_can_be_followed_from_top_to_bottom(name, readers_files, elsewhere, monkeypatch):
    shutil.copytree(readers_files, ".", dirs_exist_ok=True)
    page = next(page for page in PAGES if page.stem == name)
    save_modules(page)
    train, brief = gpu_utd.train, Training(rounds=1, steps=2)
    monkeypatch.setattr(gpu_utd, "train", lambda *given, **named: train(*given[:2], training=brief, **named))
    monkeypatch.setattr("gpu_utd.training.trainer.LEAST_SPEECH", 5)
    monkeypatch.setattr("gpu_utd.training.learner.HELD_OUT_BATCHES", 1)
    if name != "README":  # drawing takes longer than the rest of so small a run
        monkeypatch.setattr("gpu_utd.pipeline.draw_plots", lambda *_: {"ned_pairs.png": b"plot"})
    if name == "query":
        gpu_utd.discover(part_of_demo(Path("more"), 14), out="runs/demo")  # enough for several terms
    written = examples(page)
    if name == "guide":  # its steps are the same with no model to download
        written = [[word for word in each if word != "features=whisper"] for each in written]
    runnable = [example for example in written if is_run(page, example)]
    assert runnable
    names = {"__name__": "__main__"}
    for example in runnable:
        if isinstance(example, str):
            exec(example, names)
        else:
            assert main(example + ["corpus.root=demo"] * ("+corpus=demo" in example)) == 0, example
    if name == "python":
        assert len(names["matches"]) > 0
        assert names["vectors"].shape == (len(names["segments"]), 128)
    if name == "research":
        assert len(Path("runs/table/comparison.tsv").read_text(encoding="utf-8").splitlines()) == 4
