"""Several systems in one table and one plot."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from gpu_utd.corpus.source import Source, as_source
from gpu_utd.errors import InputError, UtdWarning, require
from gpu_utd.output.folder import MANIFEST, METRICS, read_manifest
from gpu_utd.output.plots import Series, draw_comparison
from gpu_utd.output.tables import as_text, write_table
from gpu_utd.runtime.files import write_bytes
from gpu_utd.scoring import EVALUATED, read_metrics, required_gold, score_file
from gpu_utd.settings.commands import without_resources

TABLE, PLOT = "comparison.tsv", "comparison.png"
HALF = 0.5  # the coverage at which ranked lists are compared
# Where each column comes from: a part of a system's scores, and the keys within it.
COLUMNS = {
    "ned": "main ned",
    "coverage": "main coverage",
    **{f"{name}_f": f"main {name} fscore" for name in ("grouping", "type", "token", "boundary")},
    "ned_at_50": "half ned",
    "first_pair_ned_at_50": "half first_pair_ned",
    "terms_ned": "terms ned",
    **{name: f"lexicon naming 300 {name}" for name in ("yield", "precision", "words")},
    **{f"words_{name}_f": f"words {name} fscore" for name in ("token", "boundary")},
    "same_different": "embedding same_different overall",
    "across_speakers": "embedding same_different across_speakers",
    "query_map": "embedding query_map",
}
PRINTED = (
    "system",
    "ned",
    "coverage",
    "ned_at_50",
    "token_f",
    "yield",
    "precision",
    "same_different",
    "across_speakers",
    "query_map",
)
# Table 1 of Thual et al. 2018, with segments of 200 to 500 ms: pairs, coverage and NED.
PUBLISHED = {
    "mandarin": [(25_488, 0.178, 0.209), (78_532, 0.368, 0.298)],
    "buckeye": [(464_491, 0.327, 0.207), (1_319_411, 0.589, 0.314)],
    "xitsonga": [(61_818, 0.212, 0.152), (351_899, 0.548, 0.208), (1_852_520, 0.848, 0.304)],
}


@dataclass(frozen=True)
class System:
    name: str
    scores: dict[str, dict]  # laid out as a run's metrics.json, or with `classes` alone
    config: dict = field(default_factory=dict)  # of a run

    @property
    def main(self) -> dict:
        return self.scores.get("pairs") or self.scores.get("classes", {})

    @property
    def is_paper(self) -> bool:
        return self.config.get("method", {}).get("name") == "paper"


def compare(
    runs: Sequence[str | PathLike[str]],
    *,
    corpus: str | PathLike[str] | Source | None = None,
    out: str | PathLike[str] | None = None,
) -> list[dict]:
    """A row of scores for each run, each run in a folder, and each file that `evaluate` takes.

    Files are scored against the gold of `corpus`, which also replaces the runs' own, or else of the first run.
    With `out`, the table and a plot are written there.
    """
    require(isinstance(runs, list | tuple) and runs, "runs", repr(runs), "a list of run folders or files")
    paths = list(dict.fromkeys(found for run in runs for found in _results_in(Path(run).expanduser())))
    systems = list(_systems(paths, None if corpus is None else as_source(corpus)))
    rows = [_row(system) for system in systems]
    titles = [title for title in rows[0] if any(row[title] is not None for row in rows)]
    rows = [{title: row[title] for title in titles} for row in rows]
    if out is not None:
        folder = Path(out).expanduser()
        write_table(folder / TABLE, {title: [_cell(row[title]) for row in rows] for title in titles})
        if series := _series(systems):
            write_bytes(folder / PLOT, draw_comparison(series, _published(systems)))
        else:
            (folder / PLOT).unlink(missing_ok=True)
    return rows


def comparison_summary(rows: list[dict], out: str | None) -> list[str]:
    """The columns that fit a terminal."""
    titles = [title for title in rows[0] if title in PRINTED]
    columns = [[title, *(_cell(row[title]) for row in rows)] for title in titles]
    widths = [max(map(len, cells)) for cells in columns]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip()
        for name, *figures in zip(*columns, strict=True)
    ]
    return lines + [f"The whole comparison is in {out}"] * bool(out)


def _cell(value: str | float | None) -> str:
    """Fractions are shown in percent."""
    return "" if value is None else f"{100 * value:.1f}" if isinstance(value, float) else as_text(str(value))


def scored_folders(parents: Sequence[str]) -> list[Path]:
    """These folders and those in them, where they have scores."""
    places = (Path(parent).expanduser() for parent in parents)
    return [each for place in places for each in (place, *_inside(place)) if (each / METRICS).exists()]


def _results_in(path: Path) -> list[Path]:
    def has_results(folder: Path) -> bool:
        return (folder / MANIFEST).exists() or (folder / METRICS).exists()

    if not path.exists():
        raise InputError(f"runs names {path}, which does not exist")
    if path.is_file() or has_results(path):
        return [path]
    if not (found := [*filter(has_results, _inside(path))]):
        raise InputError(f"{path} is no run folder, and holds none")
    return found


def _inside(folder: Path) -> list[Path]:
    """In order of name, with a sweep's job 10 after its job 9."""
    return sorted(folder.glob("*"), key=lambda each: re.sub(r"\d+", lambda number: number[0].zfill(9), each.name))


def _systems(paths: list[Path], corpus: Source | None) -> Iterator[System]:
    configs = {path: read_manifest(path)["config"] for path in paths if (path / MANIFEST).exists()}
    golds = {tuple(config["corpus"][key] for key in ("root", "phones", "subset")) for config in configs.values()}
    if corpus is None and len(golds) > 1:
        warn("the runs name different corpora, and each is scored on its own", UtdWarning, stacklevel=3)
    gold_of = cache(required_gold)

    def scored(file: Path, config: dict | None) -> dict:
        if (source := Source(**config["corpus"]) if config and not corpus else corpus) is None:
            raise InputError(f"scoring {file} needs gold; add +corpus=NAME or corpus.root=DIR")
        return score_file(gold_of(source), file)

    for path, name in zip(paths, _names(paths), strict=True):
        if path.is_file():
            yield System(name, {"classes": scored(path, next(iter(configs.values()), None))})
        elif path in configs:
            scores = {key: value for key, value in read_metrics(path).items() if key not in ("classes", EVALUATED)}
            if corpus or "pairs" not in scores:
                tables = (path / f"{part}.tsv" for part in ("pairs", "terms", "words"))
                scores |= {table.stem: scored(table, configs[path]) for table in tables if table.exists()}
            yield System(name, scores, configs[path])
        else:
            evaluated = (metrics := read_metrics(path)).get(EVALUATED) or {"": metrics.get("classes", {})}
            for label, scores in evaluated.items():
                part = "embedding" if "query_map" in scores else "classes"
                yield System(f"{name}: {label}" if len(evaluated) > 1 else name, {part: scores})


def _names(paths: list[Path]) -> list[str]:
    """The shortest end of each path that no other has."""
    ends = [["/".join(path.resolve().parts[-n:]) for n in range(1, len(path.resolve().parts) + 1)] for path in paths]
    return [next((end for end in own if sum(end in other for other in ends) == 1), own[-1]) for own in ends]


def _row(system: System) -> dict:
    main = system.main
    parts = {"main": main, "half": _at_half(main.get("curve", [])), "lexicon": system.scores.get("terms", main)}
    row: dict[str, Any] = {"system": system.name}
    for title, keys in COLUMNS.items():
        value: Any = system.scores | parts
        for key in keys.split():
            value = value and value.get(key)
        row[title] = None if value == {} else value
    return row


def _at_half(curve: list[dict]) -> dict:
    """Between the two nearest points of the curve, which are about 1% of coverage apart."""
    points = [point for point in curve if None not in point.values()]
    coverage = [point["coverage"] for point in points]
    if not points or not coverage[0] <= HALF <= coverage[-1]:
        return {}
    return {
        key: float(np.interp(HALF, coverage, [point[key] for point in points])) for key in ("ned", "first_pair_ned")
    }


def _series(systems: list[System]) -> list[Series]:
    """A line for each ranked list, a point for other classes, and one line through runs that differ in δ alone."""
    groups: dict[str, list[System]] = {}
    for system in systems:
        rest = without_resources(system.config) | {"method": system.config.get("method", {}) | {"delta": None}}
        groups.setdefault(json.dumps(rest) if system.is_paper else system.name, []).append(system)
    every = (_of_deltas(group) if group[1:] else _of_one(*group) for group in groups.values())
    return [series for series in every if series.curve or series.marked]


def _of_one(system: System) -> Series:
    curve, end = system.main.get("curve", []), {key: system.main.get(key) for key in ("coverage", "ned")}
    on_curve = [point for point in curve if point.items() >= end.items()]
    return Series(system.name, curve, [] if end["ned"] is None else on_curve[-1:] or [end])


def _of_deltas(runs: list[System]) -> Series:
    ends = sorted((run.main["curve"][-1] for run in runs if run.main["curve"]), key=lambda point: point["pairs"])
    deltas = [run.config["method"]["delta"] for run in runs]
    shared = [part for part in runs[0].name.split(",") if all(part in run.name.split(",") for run in runs)]
    return Series(", ".join([*shared, f"δ from {min(deltas):g} to {max(deltas):g}"]), ends, ends)


def _published(systems: list[System]) -> list[Series]:
    """The paper's points for the runs' corpus; or all of them, beside its method on another corpus."""
    layouts = {system.config["corpus"]["layout"] for system in systems if system.config} & PUBLISHED.keys()
    shown = layouts or (PUBLISHED.keys() if any(system.is_paper for system in systems) else ())
    return [
        Series(
            f"Thual et al. 2018 on {name.title()}" + ("" if layouts else " (other speech)"),
            [],
            [dict(zip(("pairs", "coverage", "ned"), point, strict=True)) for point in points],
        )
        for name, points in PUBLISHED.items()
        if name in shown
    ]
