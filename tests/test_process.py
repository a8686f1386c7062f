"""What the command line does to its own process, and leaves alone in anyone else's."""

import gc
import runpy
import subprocess
import sys

import numba
import pytest

from gpu_utd.cli.main import main
from gpu_utd.runtime.compiled import compiled


def test_only_a_process_of_our_own_has_its_collector_changed():
    before = gc.get_threshold()
    assert main(["nonsense"]) == 1
    assert gc.get_threshold() == before
    script = (
        "import gc; from gpu_utd.cli.main import main; old = gc.get_threshold(); main(); new = gc.get_threshold()\n"
        "assert gc.isenabled() and new[:2] == old[:2] and new[2] > old[2]"
    )
    subprocess.run([sys.executable, "-c", script, "nonsense"], check=True)


@pytest.mark.parametrize("writable", [True, False])
def test_our_loops_alone_are_kept_in_the_users_cache_and_never_beside_their_source(writable, tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_utd.runtime.compiled.user_cache", lambda: tmp_path / "cache")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    if not writable:
        (tmp_path / "cache").touch()
    (source := tmp_path / "loops.py").write_bytes(b"def ours(n): return n + 1\ndef theirs(n): return n + 2\n")
    loops = runpy.run_path(str(source), run_name=__name__)
    assert (compiled(loops["ours"])(1), numba.njit(cache=True)(loops["theirs"])(1)) == (2, 3)
    kept = {path.name.partition("-")[0]: path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbi")}
    assert kept == {"loops.theirs": "__pycache__"} | ({"loops.ours": "cache"} if writable else {})


def test_ctrl_c_that_a_library_turns_into_its_own_error_is_still_an_interruption():
    script = (
        "import signal, sys; from gpu_utd.cli import main\n"
        "def hiding(*_):\n"
        "    try: signal.raise_signal(signal.SIGINT)\n"
        "    except KeyboardInterrupt: pass\n"
        "    raise ValueError\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); main._dispatch = hiding; sys.exit(main.main())"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "interrupted\n")


@pytest.mark.parametrize("loaded", [True, False])
def test_the_last_collection_is_skipped_unless_triton_would_complain(loaded):
    script = (
        "import atexit, gc, sys; from gpu_utd.cli.main import main\n"
        "atexit.register(lambda: print(gc.get_freeze_count()))\n"
        f"gc.unfreeze(); sys.modules.update({{'triton': sys}} if {loaded} else {{}}); main()"
    )
    frozen = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True).stdout.split()[-1]
    assert (int(frozen) == 0) == loaded
