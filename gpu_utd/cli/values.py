"""Text from the command line to the types that a dataclass asks for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from difflib import get_close_matches
from types import NoneType
from typing import Any, get_args

from gpu_utd.corpus.tables import parse_time
from gpu_utd.errors import SettingError


class Time(float):
    """Seconds, written in any way that a table may have them."""

    def __new__(cls, text: str) -> "Time":
        return super().__new__(cls, math.nan if (seconds := parse_time(text)) is None else seconds)


KINDS = {
    Time: "a time, such as 62.5 or 1:02.5",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
}


def build(kind: Any, values: Mapping[str, Any], prefix: str = "", others: Sequence[str] = ()) -> Any:
    """An instance of the dataclass `kind`. `others` are keys that are valid beside its own."""
    known = {field.name: field for field in fields(kind)}
    values = dict(values)
    for name, field in known.items():
        if is_dataclass(field.type) and name not in values:
            keys = [key for key in values if key.startswith(f"{name}.")]
            values[name] = build(field.type, {key.partition(".")[2]: values.pop(key) for key in keys}, f"{name}.")
    for name in values:
        if name not in known:
            names = [*known, *others]
            close = get_close_matches(name, names, n=1)
            hint = f"did you mean {prefix}{close[0]}?" if close else f"the keys here are {', '.join(names) or 'none'}"
            raise SettingError(f"{prefix}{name} is not a setting; {hint}")
    if missing := [name for name, field in known.items() if field.default is MISSING and name not in values]:
        raise SettingError(f"{prefix}{missing[0]} is needed; set {prefix}{missing[0]}=...")
    return kind(**{name: converted(value, known[name].type, prefix + name) for name, value in values.items()})


def converted(value: Any, annotation: Any, key: str) -> Any:
    allowed = get_args(annotation) or (annotation,)
    if allowed[0] not in KINDS:
        if isinstance(value, str):
            raise SettingError(f"{key} is {value}; set its parts, as {key}.KEY=VALUE")
        return value
    if value in (None, "null") and NoneType in allowed:
        return None
    kind, text = allowed[0], str(value)
    try:
        result = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        result = None
    if result is None or (issubclass(kind, float) and not math.isfinite(result)):
        raise SettingError(f"{key} is {text or 'empty'}; it must be {KINDS[kind]}")
    return result
