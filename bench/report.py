"""What every benchmark shares: a stopwatch, and results as a table and as JSON."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.table import Table

from gpu_utd.runtime.files import write_json

RESULTS = Path(__file__).parent / "results"
Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def report(name: str, rows: list[dict[str, object]], note: str = "") -> None:
    """Print the rows, and write them to `bench/results/NAME.json`."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = Table(*columns, title=name, caption=note)
    for row in rows:
        cells = (row.get(column, "") for column in columns)
        table.add_row(*(f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in cells))
    Console(width=160, markup=False).print(table)
    write_json(RESULTS / f"{name}.json", {"cores": os.cpu_count(), "note": note, "rows": rows})
