"""The rules of Windows and macOS, played out on any system: files in use, names, shells, code pages and OpenMP."""

import errno
import gc
import io
import os
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
import torch
from builders import folder_of, runner_in
from hypothesis import given
from hypothesis import strategies as st

from gpu_utd import discover, open_run
from gpu_utd.cli.main import main
from gpu_utd.errors import SettingError, one_line, typed
from gpu_utd.runtime.files import check_closed, file_name, move, unlimited, with_room
from gpu_utd.search.faiss import load_faiss


def keep_open(monkeypatch, is_open, actions=("unlink", "rename", "replace")):
    """As on Windows, nothing for which `is_open(path)` holds can be deleted, moved or replaced."""

    def refusing(action, count):
        def act(*paths, **options):
            if any(is_open(Path(path)) for path in paths[:count]):
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[count - 1]))
            return action(*paths, **options)

        return act

    for name in actions:
        monkeypatch.setattr(os, name, refusing(getattr(os, name), 1 if name == "unlink" else 2))


def test_a_move_waits_for_a_virus_scanner_but_not_for_ever(tmp_path, monkeypatch):
    (new := tmp_path / "new").write_bytes(b"1")
    scans = iter([True] * 4)
    keep_open(monkeypatch, lambda _: next(scans, False))
    with pytest.raises(PermissionError):
        move(new, tmp_path / "old", [0])
    move(new, tmp_path / "old", [0, 0])
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_a_shard_that_a_query_holds_stays_whole_for_a_later_run(tmp_path, monkeypatch):
    name, job = f"vectors-{'0' * 32}", tmp_path / f"job-{'0' * 32}"  # a worker maps its job
    runner_in(tmp_path).keep(name, lambda: torch.arange(3))
    job.touch()
    with monkeypatch.context() as patch:
        keep_open(patch, lambda path: path.name in ("tensors.safetensors", job.name))
        runner_in(tmp_path).cache.prune()
    assert runner_in(tmp_path).stored(name).tolist() == [0, 1, 2]
    runner_in(tmp_path).cache.prune()
    assert not list(tmp_path.iterdir())


def test_a_shard_that_is_mapped_but_can_be_moved_makes_way_for_a_new_one(tmp_path, monkeypatch):
    name = f"vectors-{'0' * 32}"
    runner_in(tmp_path).keep(name, lambda: torch.arange(3))
    with monkeypatch.context() as patch:
        keep_open(patch, lambda path: path.name.startswith(("tensors", "spent")), ["unlink"])
        runner_in(tmp_path).keep(name, lambda: torch.arange(2))
    later = runner_in(tmp_path)
    assert later.stored(name).tolist() == [0, 1]
    later.cache.prune()
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_no_file_stays_mapped_until_the_next_collection(tmp_path):
    discover(field := folder_of(tmp_path / "field", 2))  # libraries make cycles of their own as they load
    gc.disable()
    try:
        discover(field, out=tmp_path / "run")
        opened = open_run(tmp_path / "run")
        assert os.fsencode(tmp_path) in Path("/proc/self/maps").read_bytes()
        del opened
        assert os.fsencode(tmp_path) not in Path("/proc/self/maps").read_bytes()
    finally:
        gc.enable()


def test_a_table_that_is_open_elsewhere_is_named_with_the_remedy(tmp_path, monkeypatch):
    (table := tmp_path / "terms.tsv").write_bytes(b"1")
    check_closed([table, tmp_path / "absent"])
    keep_open(monkeypatch, table.__eq__)
    with pytest.raises(PermissionError) as caught:
        check_closed([table])
    assert one_line(caught.value, windows=True).startswith(f"{table} is open in another program")
    assert one_line(caught.value, windows=False) == str(caught.value) and table.read_bytes() == b"1"


@pytest.mark.parametrize(
    ("name", "written"),
    {
        "north/01 é.eaf": "north/01 é.eaf",
        "control/auxin.eaf": "control/auxin.eaf",
        "aux.eaf": "%61ux.eaf",
        "Con/NUL .a.eaf": "%43on/%4EUL .a.eaf",
        "com1.eaf": "%63om1.eaf",
        "spk:1?.eaf": "spk%3A1%3F.eaf",
        "etc./a\\b.eaf": "etc%2E/a%5Cb.eaf",
    }.items(),
)
def test_names_that_windows_reserves_are_escaped_there_alone(name, written):
    assert (file_name(name, windows=True), file_name(name, windows=False)) == (written, name)


@given(st.lists(st.sampled_from(["aux", "LPT1", "a", " ", ".", "/", ":", "*", "\n", '"']), max_size=6).map("".join))
def test_an_escaped_name_is_allowed_and_tells_its_id(name):
    written = file_name(name, windows=True)
    assert unquote(written) == name and not set(written) & set(':*\n"')
    for part in written.split("/"):
        assert not part.endswith((" ", ".")) and part.partition(".")[0].rstrip() not in ("aux", "LPT1")


def test_only_a_path_that_would_be_too_long_is_respelled():
    assert with_room(Path("run"), 10, windows=True) == with_room(Path("run"), 300, windows=False) == Path("run")
    assert str(with_room(Path("run"), 300, windows=True)).startswith("\\\\?\\")
    for usual, long in {"C:/a/b": r"\\?\C:\a\b", r"\\server\share\a": r"\\?\UNC\server\share\a"}.items():
        assert unlimited(usual) == unlimited(long) == long


def test_a_path_that_is_too_long_is_not_called_missing():
    long, short = (FileNotFoundError(errno.ENOENT, "No such file", "a/" * depth + "b") for depth in (130, 1))
    assert "too long a path" in one_line(long, windows=True)
    assert (one_line(short, windows=True), one_line(long, windows=False)) == (str(short), str(long))


def test_advice_can_be_pasted_into_the_command_prompt():
    words = r"C:\utd\python.exe", r"C:\My work\python.exe", "transformers>=5"
    assert [typed(word, windows=True) for word in words] == [words[0], f'"{words[1]}"', f'"{words[2]}"']
    assert typed(".[cpu]", windows=False) == "'.[cpu]'"


@pytest.mark.parametrize(("windows", "name"), [(True, "ŋé"), (False, "\\u014bé")])
def test_output_in_a_code_page_without_the_letters_of_a_name_still_tells_it(windows, name, monkeypatch):
    monkeypatch.setattr("gpu_utd.cli.main.WINDOWS", windows)
    monkeypatch.setattr(sys, "stderr", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["export", "run=ŋé"]) == 1
    console.seek(0)
    assert console.read() == f"error: {name} is no run folder: not found\n"


def test_a_faiss_with_its_own_openmp_is_never_imported_on_a_mac(tmp_path, monkeypatch):
    (libraries := tmp_path / "faiss/.dylibs").mkdir(parents=True)
    (tmp_path / "faiss/__init__.py").write_bytes(b"raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "faiss", raising=False)
    with pytest.raises(SystemExit):
        load_faiss(torch.device("cpu"), mac=True)
    (libraries / "libomp.dylib").touch()
    with pytest.raises(SettingError, match="use search=exact"):
        load_faiss(torch.device("cpu"), mac=True)
