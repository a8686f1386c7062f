"""Arguments in, exit status out. Whatever a user can fix is one line."""

import argparse
import atexit
import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from gpu_utd import Settings, Source
from gpu_utd.cli.commands import COMMANDS, Job, warn
from gpu_utd.cli.config import choices, configure, expand, stage
from gpu_utd.cli.values import build
from gpu_utd.errors import SettingError, UtdError

SWITCHES = {
    "segment=": "false, true",
    "device=": "auto, cpu, cuda, cuda:N",
    "kernels=": "auto, off, on",
    "memory=": "GB on the host, by default what is free; gpu_memory= likewise",
    "cluster=": "local, a number of workers, auto, HOST:PORT",
}
CARRIES_ON = "make room, and the same command carries on"
EXAMPLES = """examples:
  gpu-utd +corpus=demo
  gpu-utd +corpus=folder corpus.root=DIR out=RUN
  gpu-utd evaluate +corpus=folder corpus.root=DIR classes=FILE out=RUN
  gpu-utd train +corpus=folder corpus.root=DIR out=MODEL
  gpu-utd query run=RUN audio=FILE onset=1.2 offset=1.7
  gpu-utd export run=RUN
  gpu-utd -m +corpus=demo segments.stride=2,4"""

_interrupted: list[int] = []


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is our own
        # The libraries' objects never die, and searching them for cycles takes a second over their imports and exit.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
        atexit.register(gc.freeze)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # threads that spin are several times slower on a busy machine
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may not have the letters of a file's name
    options = _parser().parse_intermixed_args(arguments)
    words = options.overrides
    name = words.pop(0) if words and words[0] in COMMANDS else "discover"
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(message)
            for command, job in plan(name, words, options.multirun, options.config_dir):
                command.execute(job)
    except (UtdError, OSError, MemoryError) as error:
        more = f"; {CARRIES_ON}" if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) else ""
        print(f"error: {' '.join(str(error).splitlines()) or 'out of memory'}{more}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, Exception) as error:
        if not (_interrupted or isinstance(error, KeyboardInterrupt)):
            raise
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _interrupt(number: int, _: object) -> None:
    """Some libraries turn a KeyboardInterrupt into an error of their own."""
    _interrupted.append(number)
    raise KeyboardInterrupt


def plan(name: str, overrides: Sequence[str], sweep: bool = False, extra: Path | None = None) -> list[tuple[Any, Job]]:
    """Each job's command and settings. All are checked before any runs."""
    if extra and not extra.is_dir():
        raise SettingError(f"--config-dir is {extra}, which is not a folder")
    jobs = expand(overrides, sweep)
    planned = [_planned(name, values, extra) for values in jobs]
    if not sweep or not hasattr(planned[0][0], "out"):
        return planned
    swept = [key for key in jobs[0] if len({values[key] for values in jobs}) > 1]
    for number, ((command, job), values) in enumerate(zip(planned, jobs, strict=True)):
        label = ",".join([str(number), *(f"{key}={Path(values[key]).name}" for key in swept)])
        command = replace(command, out=str(Path(command.out or f"runs/{job.name}-sweep", label)))
        if number and hasattr(command, "reuse"):  # each job takes what it can from the one before
            command = replace(command, reuse=planned[number - 1][0].out)
        planned[number] = command, replace(job, swept=True)
    return planned


def _planned(name: str, values: dict[str, str], extra: Path | None) -> tuple[Any, Job]:
    config = configure(values, extra)
    source = build(Source, config.pop("corpus"), "corpus.") if "corpus" in config else None
    keys, stages = [field.name for field in fields(Settings)], choices().keys()
    settings = build(
        Settings, {key: stage(config, key) if key in stages else config[key] for key in keys if key in config}
    )
    command = build(COMMANDS[name], {key: config[key] for key in config if key not in keys}, others=["corpus", *keys])
    place = source and (source.root or source.audio)
    return command, Job(source, settings, Path(place or "").resolve().name or "corpus")


def _parser() -> argparse.ArgumentParser:
    commands = (f"  {name:<10}{kind.__doc__}\n{'':<12}{_keys(kind)}" for name, kind in COMMANDS.items())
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
        usage="gpu-utd [COMMAND] [-m] KEY=VALUE...",
        description="Find the recurring words in speech that nobody has transcribed. docs/settings.md lists every key.",
        epilog="\n".join([*sections, EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of KEY=A,B values")
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="more choices, laid out like conf/")
    return parser


def _keys(kind: Any) -> str:
    return " ".join(
        f"{field.name}=" if field.default is MISSING else f"[{field.name}{'.KEY' * is_dataclass(field.type)}=]"
        for field in fields(kind)
    )
