"""What the command line does to its own process, and leaves alone in anyone else's."""

import gc
import subprocess
import sys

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


def test_loops_compile_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert compiled(lambda number: number + 1)(1) == 2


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
