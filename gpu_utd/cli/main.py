"""Arguments in, exit status out. Whatever a user can fix is one line."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any

from gpu_utd.cli.commands import COMMANDS
from gpu_utd.cli.values import choices
from gpu_utd.errors import WINDOWS, UtdError, one_line
from gpu_utd.package import VERSION

SWITCHES = {
    "segment=": "false, true",
    "device=": "auto, cpu, cuda, cuda:N",
    "kernels=": "auto, off, on",
    "memory=": "GB on the host, by default what is free; gpu_memory= likewise",
    "cluster=": "local, a number of workers, auto, HOST:PORT",
}
INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
EXAMPLES = """examples:
  gpu-utd +corpus=demo
  gpu-utd +corpus=folder corpus.root=DIR out=RUN
  gpu-utd evaluate +corpus=folder corpus.root=DIR classes=FILE out=RUN
  gpu-utd compare runs=RUN,OTHER out=DIR
  gpu-utd train +corpus=folder corpus.root=DIR out=MODEL
  gpu-utd query run=RUN audio=FILE onset=1.2 offset=1.7
  gpu-utd export run=RUN
  gpu-utd -m +corpus=demo segments.stride=2,4"""

_interrupted: list[int] = []


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is our own
        # The libraries' objects never die, and searching them for cycles takes a second over their imports and exit.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
        atexit.register(_skip_last_collection)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch, so that large tensors are quick to fill
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # threads that spin are several times slower on a busy machine
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal may not have the letters of a file's name. Windows redirects in a code page that has few.
            stream.reconfigure(encoding="utf-8" if WINDOWS else None, errors="backslashreplace")
    options = _parser().parse_intermixed_args(arguments)
    try:
        _dispatch(options)
    except (UtdError, OSError, MemoryError) as error:
        print(f"error: {one_line(error)}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, Exception) as error:
        if not (_interrupted or isinstance(error, KeyboardInterrupt)):
            raise
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would print each of its objects as a leak
        gc.freeze()


def _interrupt(number: int, _: object) -> None:
    """Some libraries turn a KeyboardInterrupt into an error of their own."""
    _interrupted.append(number)
    raise KeyboardInterrupt


def _dispatch(options: argparse.Namespace) -> None:
    from gpu_utd.cli.config import Request, launch, show  # --help needs no Hydra

    words = options.overrides
    name = words.pop(0) if words and words[0] in COMMANDS else "discover"
    request = Request(name, words, options.multirun, options.config_name, options.config_path, options.config_dir)
    if options.cfg:
        package = [f"--package={options.package}"] * bool(options.package)
        show(request, [f"--cfg={options.cfg}", *package, *["--resolve"] * options.resolve])
    elif options.info:
        show(request, [f"--info={options.info}"])
    else:
        launch(request)


def _parser() -> argparse.ArgumentParser:
    commands = (f"  {name:<12}{kind.__doc__}\n{'':<14}{_keys(kind)}" for name, kind in COMMANDS.items())
    groups = (f"  {group + '=':<12}{', '.join(options)}" for group, options in choices().items())
    sections = [
        "commands:",
        *commands,
        "",
        "choices:",
        *groups,
        *(f"  {key:<12}{options}" for key, options in SWITCHES.items()),
        "",
    ]
    parser = argparse.ArgumentParser(
        prog="gpu-utd",
        usage="gpu-utd [COMMAND] [OPTION...] KEY=VALUE...",
        description="Find the recurring words in speech that nobody has transcribed. docs/settings.md lists every key.",
        epilog="\n".join([*sections, EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"gpu-utd {VERSION}")
    add = parser.add_argument_group("Hydra's options").add_argument
    add("-m", "--multirun", action="store_true", help="run every combination of KEY=A,B values")
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="print the configuration, and run nothing")
    add("-p", "--package", metavar="KEY", help="with --cfg: only this part")
    add("--resolve", action="store_true", help="with --cfg: fill in each ${...}")
    add("-i", "--info", nargs="?", const="all", choices=INFO, metavar="PART", help=f"one of {', '.join(INFO)}")
    add("-cd", "--config-dir", type=Path, metavar="DIR", help="more choices, laid out like conf/")
    add("-cp", "--config-path", type=Path, metavar="DIR", help="the folder of your own primary configuration")
    add("-cn", "--config-name", metavar="NAME", help="its name, if that is not config")
    return parser


def _keys(kind: Any) -> str:
    return " ".join(
        f"{field.name}=" if field.default is MISSING else f"[{field.name}{'.KEY' * is_dataclass(field.type)}=]"
        for field in fields(kind)
    )
