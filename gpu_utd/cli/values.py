"""The keys of the command line, from the dataclasses that hold them, and its text as the types that they ask for."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, asdict, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from gpu_utd.errors import SettingError
from gpu_utd.package import shipped
from gpu_utd.settings import Custom, Model, Settings

NEEDED = "???"  # Hydra's mark for a value that the user must give
STAGES: dict[str, dict[str, Any]] = {  # the classes of each stage's choices, by name
    field.name: {
        kind.__name__: kind for kind in get_args(field.type) or [type(field.default)] if kind not in (Custom, Model)
    }
    for field in fields(Settings)
    if is_dataclass(field.default)
}


class Time(float):
    """Seconds, written in any way that a table may have them."""

    def __new__(cls, text: str) -> "Time":
        from gpu_utd.corpus.tables import parse_time  # NumPy would slow --help

        return super().__new__(cls, math.nan if (seconds := parse_time(text)) is None else seconds)


class Paths(tuple[str, ...]):
    """Paths with commas between them. A comma inside one that exists, as in the folders of a sweep, is part of it."""

    def __new__(cls, text: str) -> "Paths":
        parts = (text[1:-1] if text.startswith("[") and text.endswith("]") else text).split(",")
        paths: list[str] = []
        while parts:
            joined = [",".join(parts[: count + 1]).strip() for count in range(len(parts))]
            count = max((n for n, path in enumerate(joined) if os.path.exists(Path(path).expanduser())), default=0)  # noqa: PTH110
            paths, parts = [*paths, joined[count]], parts[count + 1 :]
        return super().__new__(cls, filter(None, paths))


KINDS = {
    Paths: "paths with commas between them",
    Time: "a time, such as 62.5 or 1:02.5",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
}


def choices(*folders: Path | None) -> dict[str, list[str]]:
    """The options of each config group, from `conf/` and from a user's own folders like it."""
    groups: dict[str, list[str]] = {}
    for folder in filter(None, (shipped("conf"), *folders)):
        for path in sorted(folder.glob("*/*.yaml")):
            groups.setdefault(path.parent.name, []).append(path.stem)
    return groups


def defaults_of(kind: Any) -> dict[str, Any]:
    values = {field.name: NEEDED if field.default is MISSING else field.default for field in fields(kind)}
    return {name: asdict(value) if is_dataclass(value) else value for name, value in values.items()}  # type: ignore[arg-type]


def check_key(name: str, known: Sequence[str], prefix: str = "") -> None:
    if (head := name.partition(".")[0]) not in known:
        close = get_close_matches(head, known, n=1)
        hint = f"did you mean {prefix}{close[0]}?" if close else f"the keys here are {', '.join(known) or 'none'}"
        raise SettingError(f"{prefix}{name} is not a setting; {hint}")


def build(kind: Any, values: Mapping[str, Any], prefix: str = "", others: Sequence[str] = ()) -> Any:
    """An instance of the dataclass `kind`. `others` are keys that are valid beside its own."""
    if not isinstance(values, Mapping):
        raise SettingError(f"{prefix[:-1]} is {values}; set its parts, as {prefix}KEY=VALUE")
    known = {field.name: field for field in fields(kind)}
    for name in values:
        check_key(name, [*known, *others], prefix)
    for name, field in known.items():
        if values.get(name, field.default) in (MISSING, NEEDED):
            raise SettingError(f"{prefix}{name} is needed; set {prefix}{name}=...")
    return kind(**{name: converted(value, known[name].type, prefix + name) for name, value in values.items()})


def as_typed(value: object) -> str:
    """The text that Hydra made a value from."""
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def converted(value: Any, annotation: Any, key: str) -> Any:
    allowed = get_args(annotation) or (annotation,)
    kind, text = allowed[0], as_typed(value)
    if kind not in KINDS:
        return value if is_dataclass(value) else build(kind, value, f"{key}.")
    if text == "null" and NoneType in allowed:
        return None
    try:
        result = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        result = None
    if result is None or isinstance(value, dict) or (issubclass(kind, float) and not math.isfinite(result)):
        raise SettingError(f"{key} is {text or 'empty'}; it must be {KINDS[kind]}")
    return result
