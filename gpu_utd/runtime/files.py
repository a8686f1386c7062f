"""Files that appear whole or not at all, on every system."""

import ctypes
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any, TextIO

from filelock import FileLock, Timeout

from gpu_utd.errors import LONGEST_PATH, WINDOWS, InputError

LOCK = ".lock"
UNDECODED = "backslashreplace"  # a byte of a file's name that is not UTF-8 is written as \udcXX, which JSON reads back
PAUSES = (0.02, 0.1, 0.3, 0.6, 1.0, 2.0) if WINDOWS else ()  # seconds
_NOT_ON_WINDOWS = re.compile(
    r'[\x00-\x1f<>:"\\|?*]|[. ](?=/|$)|(?<![^/])(?=(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *([./]|$)).',
    re.IGNORECASE,
)


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Be the one command that writes to a folder. One that was made for this and is left empty is removed."""
    is_new = not folder.exists()
    if not is_new and not folder.is_dir():
        raise InputError(f"out is {folder}, which is a file; it must be a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        with lock:
            yield
    finally:
        if is_new and not any(path.name != LOCK for path in folder.iterdir()):
            shutil.rmtree(folder)


@contextmanager
def whole_text_file(path: Path) -> Iterator[TextIO]:
    """For text that is written a part at a time."""
    with whole_file(path) as partial, partial.open("w", encoding="utf-8", errors=UNDECODED, newline="") as file:
        yield file


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move(source: Path, target: Path, pauses: Sequence[float] = PAUSES) -> None:
    """Windows moves nothing that is open, and its virus scanner, its index and OneDrive open each new file briefly."""
    for pause in pauses:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def check_closed(paths: Iterable[Path]) -> None:
    """Fail now if one of these files could not be replaced later, as on Windows while a spreadsheet has it open."""
    for path in paths:
        if path.is_file():
            move(path, path)


def file_name(name: str, windows: bool = WINDOWS) -> str:
    """A relative path made from an id. On Windows `a:b` would be a hidden part of the file `a`, and `aux` a device."""
    return _NOT_ON_WINDOWS.sub(lambda found: f"%{ord(found[0]):02X}", name) if windows else name


def with_room(folder: Path, room: int, windows: bool = WINDOWS) -> Path:
    """The folder, spelled so that Windows takes paths that go on for `room` more characters."""
    path = os.path.abspath(folder)  # noqa: PTH100  (this spelling may hold no `..`)
    return Path(unlimited(path)) if windows and len(path) + room > LONGEST_PATH else folder


def unlimited(absolute: str) -> str:
    """A Windows path in the form that has no limit on its length."""
    path = str(PureWindowsPath(absolute))
    if path.startswith("\\\\?\\"):
        return path
    return rf"\\?\UNC{path[1:]}" if path.startswith("\\\\") else rf"\\?\{path}"


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """FAT and exFAT drives have no hard links, and none can join two drives."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8", errors=UNDECODED, newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, as_json(value))


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=_plain) + "\n"


def _plain(value: Any) -> object:
    """Settings may hold NumPy's numbers, and paths."""
    return value.item() if hasattr(value, "item") else str(value)


def file_stamp(path: str | os.PathLike[str]) -> tuple[str, int, int, int]:
    """What tells that a file has changed. No program can set its ctime back, as it can its mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116  (pathlib would double the time for many files)
    except OSError:
        return os.fspath(path), 0, 0, 0
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, _ctime(path, status)  # noqa: PTH100


if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateFileW.restype = ctypes.c_void_p

    def _ctime(path: str | os.PathLike[str], _: os.stat_result) -> int:
        """Windows keeps one, but Python gives the time of creation in its place. Zero if it cannot be had."""
        no_access, share_all, existing, basic_info = 0, 7, 3, 0
        handle = ctypes.c_void_p(_kernel.CreateFileW(os.fspath(path), no_access, share_all, None, existing, 0, None))
        times = (ctypes.c_int64 * 5)()  # of creation, access, writing and change; then the attributes
        _kernel.GetFileInformationByHandleEx(handle, basic_info, times, ctypes.sizeof(times))
        _kernel.CloseHandle(handle)
        return times[3]

else:

    def _ctime(_: str | os.PathLike[str], status: os.stat_result) -> int:
        return status.st_ctime_ns
