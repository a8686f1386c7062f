"""Overrides to typed settings. This is the one module that knows Hydra."""

import inspect
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import islice, product
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gpu_utd.cli.values import build
from gpu_utd.errors import SettingError, require
from gpu_utd.package import shipped
from gpu_utd.settings import Custom

TARGET = "_target_"
MOST_SWEPT = 1000

OmegaConf.register_new_resolver("shipped", lambda name: str(shipped(name)), replace=True)


def choices(extra: Path | None = None) -> dict[str, list[str]]:
    """The options of each config group, from `conf/` and from a user's own folder like it."""
    groups: dict[str, list[str]] = {group.name: [] for group in sorted(shipped("conf").iterdir()) if group.is_dir()}
    for folder in filter(None, (shipped("conf"), extra)):
        for group, options in groups.items():
            options += sorted(path.stem for path in (folder / group).glob("*.yaml"))
    return groups


def expand(overrides: Sequence[str], sweep: bool) -> list[dict[str, str]]:
    """The keys and values of each job. A value is text as typed, so paths need no quoting."""
    values = {}
    for override in overrides:
        key, equals, value = override.lstrip("+").partition("=")
        if not key or not equals:
            hint = "put quotes around a path that has spaces, or see --help"
            if Path(override).is_dir():
                hint = f"for a folder of recordings, write corpus.root={shlex.quote(override)}"
            raise SettingError(f"{override} is neither a command nor KEY=VALUE; {hint}")
        values[key] = _alternatives(value, sweep)
    return [dict(zip(values, job, strict=True)) for job in product(*values.values())]


def _alternatives(value: str, sweep: bool) -> list[str]:
    parsed: Override | None = None
    with suppress(HydraException):
        parsed = OverridesParser.create().parse_override(f"key={value}")
    if parsed and isinstance(quoted := parsed.value(), QuotedString):
        return [quoted.text]
    if not sweep or Path(value).exists():
        return [value]
    if parsed and parsed.is_discrete_sweep() and ("(" in value or any(mark in value for mark in "'\"")):
        with suppress(HydraException, ValueError, ArithmeticError):
            if found := list(islice(parsed.sweep_iterator(), MOST_SWEPT + 1)):
                require(len(found) <= MOST_SWEPT, "the sweep", value, f"over {MOST_SWEPT:,} values at most")
                return [each.text if isinstance(each, QuotedString) else str(each) for each in found]
        raise SettingError(f"{value} gives no values to sweep; list them, as in 2,4")
    return value.split(",")


def configure(job: dict[str, str], extra: Path | None = None) -> dict[str, Any]:
    """The chosen files of `conf/`, with the job's values laid over them."""
    groups = choices(extra)
    chosen = {key: value for key, value in job.items() if key in groups}
    if "corpus" not in chosen and any(key.startswith("corpus.") for key in job):
        chosen["corpus"] = "folder"
    for group, option in chosen.items():
        if option not in groups[group]:
            raise SettingError(f"{group} is {option}; it must be one of {', '.join(groups[group])}")
    overrides = [f"{group}={option}" for group, option in chosen.items()]
    if extra:
        overrides.append(f"hydra.searchpath=['file://{extra.absolute()}']")
    try:
        with initialize_config_dir(str(shipped("conf")), version_base=None):
            config: Any = OmegaConf.to_container(compose("config", overrides), resolve=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise SettingError(f"the configuration cannot be read: {' '.join(str(error).split())}") from error
    for key, value in job.items():
        group, dot, name = key.partition(".")
        if dot and group in groups:
            config.setdefault(group, {})[name] = value
        elif key not in groups:
            config[key] = value
    return config


def stage(config: dict[str, Any], group: str) -> Any:
    """The settings object that a group's `_target_` names."""
    values = dict(config[group])
    target = values.pop(TARGET, None)
    if not str(target).startswith("gpu_utd.settings."):
        if group == "embedding":
            return _custom(str(target), values)
        raise SettingError(f"{group}.{TARGET} is {target}; it must be a class in gpu_utd.settings")
    try:
        module, _, name = target.rpartition(".")
        kind = getattr(import_module(module), name)
    except (ImportError, AttributeError):
        raise SettingError(f"{group}.{TARGET} is {target}, which is no class in gpu_utd.settings") from None
    return build(kind, values, f"{group}.")


def _custom(target: str, values: dict[str, Any]) -> Custom:
    """Anyone's model. Its arguments are numbers, lists and so on, except those that it declares as text."""
    if str(Path.cwd()) not in sys.path:  # `python -m` looks there, and an installed script does not
        sys.path.append(str(Path.cwd()))
    parameters = inspect.signature(Custom(target).maker()).parameters
    texts = (str, str | None, "str", "str | None")
    typed = dict(values)
    for name, value in values.items():
        is_text = name in parameters and parameters[name].annotation in texts and value != "null"
        if isinstance(value, str) and not is_text:
            with suppress(HydraException):
                parsed = OverridesParser.create().parse_override(f"key={value}")
                typed[name] = value if parsed.is_sweep_override() else parsed.value()
    return Custom(target, typed)
