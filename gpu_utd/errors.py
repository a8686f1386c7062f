"""Errors that a user can fix. The command line prints each as one line."""

import errno
import os
import re
import shlex
import sys
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

from gpu_utd.package import IN_CHECKOUT

WINDOWS = sys.platform == "win32"
LONGEST_PATH = 247  # of a folder on Windows, unless long paths are turned on; a file's may be 12 longer


class UtdError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(UtdError):
    """A file or folder is missing, unreadable or ambiguous."""


class SettingError(UtdError):
    """A setting is unknown, out of range or impossible on this machine."""


class UtdWarning(UserWarning):
    """Something that a user should know, from a call that has no run.json to hold it."""


def require(holds: object, key: str, value: object, rule: str) -> None:
    if not holds:
        raise SettingError(f"{key} is {value}; it must be {rule}")


def listed(items: Iterable[object], most: int | None = 5) -> str:
    """The first few items, or with None all of them: `a, b, c and 4 more`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if most is not None and len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(number: int, noun: str) -> str:
    """`1 recording`, `2,000 recordings`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(error: BaseException, windows: bool = WINDOWS) -> str:
    """An error's message, with the remedy where the system's words give none or mislead."""
    message = " ".join(str(error).splitlines()) or "out of memory"
    if not isinstance(error, OSError):
        return message
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{message}; make room, and the same command carries on"
    if windows and (name := error.filename2 or error.filename):
        path = os.path.abspath(str(name))  # noqa: PTH100  (`..` counts for nothing)
        if isinstance(error, PermissionError):
            return f"{path} is open in another program, or protected; close it, and give the same command again"
        if isinstance(error, FileNotFoundError) and len(path) > LONGEST_PATH:
            return f"{path} is too long a path for Windows; choose a shorter one, or turn on long paths"
    return message


def typed(word: object, windows: bool = WINDOWS) -> str:
    """As it is typed in this system's shell. Windows' Command Prompt knows no single quotes."""
    if not windows:
        return shlex.quote(str(word))
    return str(word) if re.fullmatch(r"[\w.:/\\+-]+", str(word)) else f'"{word}"'


def install_advice(extra: str) -> str:
    """How to add an extra to this Python. Without a checkout it names the libraries, since no index has gpu_utd."""
    from importlib.metadata import requires

    pip = f"{typed(sys.executable)} -m pip install"
    if IN_CHECKOUT:
        return f"in the gpu_utd checkout, run: {pip} {typed(f'.[{extra}]')}"
    libraries = [line.partition(";")[0] for line in requires("gpu_utd") or () if line.endswith(f'== "{extra}"')]
    return f"run: {pip} {' '.join(map(typed, libraries))}"


def optional_module(name: str, purpose: str, extra: str) -> ModuleType:
    """Import a library that only one of our extras installs."""
    try:
        return import_module(name)
    except (ImportError, RuntimeError) as error:  # faiss-gpu raises RuntimeError when its CUDA libraries are missing
        raise SettingError(f"{purpose} needs {name} ({error}); {install_advice(extra)}") from error
