"""Hydra composes the configuration and launches the jobs. This is the one module that knows it.

What is added here: values are taken as typed, every job is checked before any runs, and each gets a run folder.
"""

import inspect
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from gpu_utd import Settings, Source, errors
from gpu_utd.cli.commands import COMMANDS, Job, compare_sweep, shown_warnings
from gpu_utd.cli.values import STAGES, as_typed, build, check_key, choices, defaults_of
from gpu_utd.errors import SettingError, require
from gpu_utd.package import shipped
from gpu_utd.settings import Custom

TARGET = "_target_"
MOST_SWEPT = 1000
UNSET = "."  # hydra.run.dir and hydra.sweep.dir, as conf/config.yaml leaves them

OmegaConf.register_new_resolver("shipped", lambda name: str(shipped(name)), replace=True)


@dataclass(frozen=True)
class Request:
    """A command line."""

    command: str
    overrides: Sequence[str]
    multirun: bool = False
    config_name: str | None = None
    config_path: Path | None = None
    config_dir: Path | None = None

    @property
    def primary(self) -> tuple[str, str]:
        return str((self.config_path or shipped("conf")).absolute()), self.config_name or "config"

    @property
    def is_ours(self) -> bool:
        """Whether the primary file is conf/config.yaml."""
        return not (self.config_name or self.config_path)

    @property
    def is_plain(self) -> bool:
        """Whether nothing can have changed Hydra's own settings."""
        return self.is_ours and not self.config_dir and "hydra" not in "".join(self.overrides)


@dataclass(frozen=True)
class Composed:
    overrides: list[str]  # in Hydra's grammar
    configs: list[DictConfig]  # of each job
    is_sweep: bool


class Stopped(BaseException):
    """Carries a job's error past Hydra, which would go on to the next job and then print a traceback."""


def show(request: Request, flags: Sequence[str]) -> None:
    """--cfg, --info and the like."""
    with _one_line():
        _hydra_main(request, [*flags, *_composed(request).overrides], _execute)


def launch(request: Request) -> None:
    with _one_line():
        composed = _composed(request)
        planned = _planned(request.command, composed)
        if composed.is_sweep:
            _sweep(request, composed, planned)
        elif request.is_plain:  # Hydra would add nothing but 0.3 s, in which it composes the configuration twice more
            _execute(*planned[0])
        else:
            _hydra_main(request, composed.overrides, _in_run_folder)


def plan(request: Request) -> list[tuple[Any, Job]]:
    """Each job's command and settings."""
    with _one_line():
        return _planned(request.command, _composed(request))


def _in_run_folder(command: Any, job: Job) -> None:
    about = HydraConfig.get()
    if getattr(command, "out", UNSET) is None and about.run.dir != UNSET:
        command = replace(command, out=about.runtime.output_dir)
    _execute(command, job)


def _sweep(request: Request, composed: Composed, planned: list[tuple[Any, Job]]) -> None:
    """`out` is the folder of all the jobs, unless it differs for each."""
    outs = [getattr(command, "out", None) for command, _ in planned]
    separate = len({*outs} - {None}) == len(outs) > 1
    folder = _sweep_folder(outs, HydraConfig.get().sweep.dir, f"runs/{planned[0][1].name}-sweep")
    done: list[str] = []  # stays empty in a launcher's own processes

    def run(command: Any, job: Job) -> None:
        if hasattr(command, "out"):
            about, parent = HydraConfig.get(), command.out if len({*outs}) > 1 else None
            out = command.out if separate else str(Path(parent or folder, str(about.sweep.subdir)))
            if about.job.chdir:
                out = about.runtime.output_dir
            else:
                with suppress(OSError):  # Hydra makes a folder for every job, used or not
                    Path(about.runtime.output_dir).rmdir()
            # Each job takes what it can from the one before.
            command = replace(command, out=out, **{"reuse": done[-1]} if done and hasattr(command, "reuse") else {})
            done.append(out)
        _execute(command, replace(job, swept=True))

    _hydra_main(request, ["--multirun", *composed.overrides, f"hydra.sweep.dir={_quoted(folder)}"], run)
    if hasattr(planned[0][0], "out"):
        compare_sweep([out or folder for out in dict.fromkeys(outs)], folder)


def _execute(command: Any, job: Job) -> None:
    with shown_warnings():
        command.execute(job)


def _sweep_folder(outs: list[str | None], chosen: object, default: str) -> str:
    given = {Path(out).expanduser() for out in outs if out}
    if len(given) != 1 and chosen != UNSET:
        return str(chosen)
    with suppress(ValueError):  # none is given, or they share no root
        return str(*given) if len(given) == 1 else os.path.commonpath(given) or default
    return default


def _hydra_main(request: Request, arguments: Sequence[str], run: Callable[[Any, Job], None]) -> None:
    def task(config: DictConfig) -> None:
        try:
            run(*_built(request.command, config))
        except Exception as error:
            about = HydraConfig.get()
            if about.mode == RunMode.MULTIRUN and about.runtime.choices["hydra/launcher"] != "basic":
                raise
            raise Stopped from error

    # Hydra reads sys.argv, hands an error on only if the environment asks it to, and may leave logging changed.
    root = logging.getLogger()
    before = sys.argv, os.environ.get("HYDRA_FULL_ERROR", ""), root.handlers[:], root.level
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = ["gpu-utd", *arguments], "1"
    try:
        hydra.main(*request.primary, version_base=None)(task)()
    except Stopped as stopped:
        raise (stopped.__cause__ or stopped) from None
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"], root.handlers[:], level = before
        root.setLevel(level)


@contextmanager
def _one_line() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if isinstance(error, MissingConfigException) and error.options:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            raise SettingError(f"{group} is {option}; it must be one of {', '.join(sorted(error.options))}") from error
        text = f"{error} {error.__cause__ or ''}".partition("Config search path:")[0].partition("full_key:")[0]
        raise SettingError(f"the configuration cannot be read: {' '.join(text.split())}") from error


def _composed(request: Request) -> Composed:
    for flag, folder in (("--config-path", request.config_path), ("--config-dir", request.config_dir)):
        require(not folder or folder.is_dir(), flag, folder, "a folder")
    known, (path, name) = _store_defaults(request.command), request.primary
    more = [each for each in (request.config_dir, request.config_path and shipped("conf")) if each]
    search = [f"hydra.searchpath=[{','.join(_quoted(f'file://{each.absolute()}') for each in more)}]"] if more else []
    compose = cache(lambda *overrides: hydra.compose(name, [*overrides, *search], return_hydra_config=True))
    with hydra.initialize_config_dir(path, version_base=None):
        listed = [*STAGES, "corpus", "lengths"]  # the groups in the primary file's defaults list
        if not request.is_ours:
            with suppress(HydraException):
                listed = list(compose().hydra.runtime.choices)
        typed = _keyed(request, known, listed)
        # An experiment file may make a sweep of the command, and so change what a comma means.
        about = compose(*(_override(key, _alternatives(key, text, True)[:1]) for key, text in typed.items())).hydra
        sweep = request.multirun or about.mode == RunMode.MULTIRUN
        params = dict(about.sweeper.get("params") or {}) if sweep else {}
        values = {key: _alternatives(key, text, sweep) for key, text in (params | typed).items()}
        jobs = product(*([_override(key, [each]) for each in alternatives] for key, alternatives in values.items()))
        configs = [compose(*job) for job in jobs]
    swept = [key.lstrip("+") for key, alternatives in values.items() if len(alternatives) > 1]
    OmegaConf.register_new_resolver("swept", lambda overrides: _label(overrides, swept), replace=True)
    return Composed([_override(key, values[key]) for key in typed] + search, configs, sweep)


def _store_defaults(command: str) -> list[str]:
    """Give Hydra the defaults that the dataclasses hold. Returns the keys at the top of the configuration."""
    store = ConfigStore.instance()
    for kind in {kind for kinds in STAGES.values() for kind in kinds.values()}:
        store.store(kind.__name__, {TARGET: f"gpu_utd.settings.{kind.__name__}", **defaults_of(kind)}, "settings")
    values: dict = {"corpus": defaults_of(Source)} | defaults_of(Settings) | {group: {} for group in STAGES}
    keys = OmegaConf.create(values | defaults_of(COMMANDS[command]))
    for key in keys:
        if isinstance(node := OmegaConf.select(keys, str(key)), DictConfig):
            OmegaConf.set_struct(node, False)  # `build` knows better which keys a choice has
    store.store("keys", keys)
    return list(map(str, keys))


def _keyed(request: Request, known: list[str], listed: list[str]) -> dict[str, Any]:
    """Each value as typed, under its key with the + or ++ that Hydra needs, whether or not the user gave one."""
    groups = choices(request.config_path, request.config_dir)
    typed: dict[str, str | None] = {}
    for override in request.overrides:
        key, equals, text = override.partition("=")
        name = key.lstrip("+~")
        if not name or not (equals or key.startswith("~")):
            hint = "put quotes around a path that has spaces, or see --help"
            if Path(override).is_dir():
                hint = f"for a folder of recordings, write corpus.root={errors.typed(override)}"
            raise SettingError(f"{override} is neither a command nor KEY=VALUE; {hint}")
        is_hydras = key.startswith("~") or name.partition(".")[0] == "hydra" or {"/", "@"} & {*name}
        if name in groups and not is_hydras:
            key = name if name in listed else f"+{name}"
        elif not is_hydras and (key == name or name.partition(".")[0] in known):
            check_key(name, known)
            key = name if request.is_ours else f"++{name}"
        typed[key] = text if equals else None
    if {f"embedding.{TARGET}", "embedding"} & typed.keys() == {f"embedding.{TARGET}"}:
        typed["embedding"] = "custom"
    return typed


def _alternatives(key: str, value: object, sweep: bool) -> list[str]:
    """The values to run with, in Hydra's grammar. Text that it would refuse or change is quoted."""
    if value is None:
        return []
    parsed, is_hydras = _parsed(text := str(value)), key.lstrip("+").startswith("hydra")
    is_one = parsed and not parsed.is_sweep_override()
    if is_one and (is_hydras or text.startswith(("'", '"'))):
        return [text]
    if not sweep or is_hydras or os.path.exists(text):  # noqa: PTH110 (a long list is no error here)
        return [_literal(text)]
    if parsed and parsed.is_discrete_sweep() and {*"('\"[{"} & {*text}:
        with suppress(HydraException, ValueError, ArithmeticError):
            [parsed] = OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides([f"{key}={text}"])
            if found := list(islice(parsed.sweep_string_iterator(), MOST_SWEPT + 1)):
                require(len(found) <= MOST_SWEPT, "the sweep", text, f"over {MOST_SWEPT:,} values at most")
                return found
        raise SettingError(f"{text} gives no values to sweep; list them, as in 2,4")
    return [_literal(each) for each in ([text] if is_one else text.split(","))]


def _override(key: str, alternatives: Sequence[str]) -> str:
    return f"{key}={','.join(alternatives)}" if alternatives else key


def _literal(text: str) -> str:
    value = parsed.value() if (parsed := _parsed(text)) else None
    is_kept = type(value) in (str, int, float) and str(value) == text and "\\" not in text
    return text if is_kept or text in ("null", "true", "false") else _quoted(text)


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _parsed(text: str) -> Override | None:
    with suppress(HydraException):
        return OverridesParser.create().parse_override(f"key={text}")
    return None


def _label(overrides: Sequence[str], swept: list[str]) -> str:
    """What tells a job from the others of its sweep, for its folder's name."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    values = {each.key_or_group: each.get_value_element_as_str().strip("'\"") for each in parsed}
    return "".join(f",{key}={Path(values[key]).name}" for key in swept)


def _planned(name: str, composed: Composed) -> list[tuple[Any, Job]]:
    """Each job is built from what Hydra would give it at launch."""
    planned = []
    for number, config in enumerate(composed.configs):
        about = config.hydra
        about.job.num, about.job.id, about.runtime.output_dir = number, str(number), f"{about.sweep.dir}/{number}"
        HydraConfig.instance().set_config(config)
        with open_dict(config):
            del config["hydra"]
        OmegaConf.copy_cache(composed.configs[0], config)  # one ${now:...} for all
        planned.append(_built(name, config))
    return planned


def _built(name: str, config: DictConfig) -> tuple[Any, Job]:
    values: Any = OmegaConf.to_container(config, resolve=True)
    source, keys = build(Source, values.pop("corpus", {}), "corpus."), [field.name for field in fields(Settings)]
    chosen = {key: _stage(key, values[key]) if key in STAGES else values[key] for key in keys if key in values}
    command = build(COMMANDS[name], {key: values[key] for key in values if key not in keys}, others=["corpus", *keys])
    return command, Job(source, build(Settings, chosen))


def _stage(group: str, values: dict[str, Any]) -> Any:
    """The settings object that a group's `_target_` names."""
    require(isinstance(values, dict), group, values, "chosen in the defaults list")
    target = str(values.pop(TARGET, None))
    is_ours = target.startswith("gpu_utd.settings.")
    if group == "embedding" and not is_ours:
        return _custom(target, values)
    if not is_ours or (kind := STAGES[group].get(target.rpartition(".")[2])) is None:
        raise SettingError(f"{group}.{TARGET} is {target}, which is no class for {group} in gpu_utd.settings")
    return build(kind, values, f"{group}.")


def _custom(target: str, values: dict[str, Any]) -> Custom:
    """Anyone's model. Its arguments are numbers, lists and so on, except those that it declares as text."""
    if str(Path.cwd()) not in sys.path:  # `python -m` looks there, and an installed script does not
        sys.path.append(str(Path.cwd()))
    parameters = inspect.signature(Custom(target).maker()).parameters
    for name, value in values.items():
        if name in parameters and parameters[name].annotation in (str, str | None, "str", "str | None"):
            values[name] = None if value is None else as_typed(value)
        elif isinstance(value, str) and (parsed := _parsed(value)) and not parsed.is_sweep_override():
            values[name] = parsed.value()
    return Custom(target, values)
