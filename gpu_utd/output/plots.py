"""The paper's two plots: NED against coverage, and against the number of pairs."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_utd.errors import counted
from gpu_utd.runtime.files import write_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Draw = Callable[[list[dict], int], dict[str, bytes]]

LINES = {"ned": ("NED", "#1f5fa8", "-"), "first_pair_ned": ("First-pair NED", "#d9730d", "--")}


def draw_plots(points: list[dict], trusted: int) -> dict[str, bytes]:
    """Points of the curve that have a NED, with the trusted pairs marked, as PNGs by file name."""
    # pyplot, automatic layout and the log axis's own labels (typeset as maths) would each cost more than the drawing.
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator

    images = {}
    for across in ("coverage", "pairs"):
        figure = Figure(figsize=(6, 4), dpi=150)
        axes = figure.add_axes((0.11, 0.13, 0.85, 0.83))
        if across == "coverage":
            axes.set(xlabel="Coverage (%)", xlim=(0, 100))
        else:
            axes.set(xlabel="Number of pairs", xscale="log", xlim=(1, max(10, 1.3 * points[-1]["pairs"])))
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_locator(NullLocator())
        _draw(axes, points, across, trusted)
        figure.savefig(image := BytesIO(), format="png", pil_kwargs={"compress_level": 1})
        images[f"ned_{across}.png"] = image.getvalue()
    return images


def write_plots(folder: Path, curve: list[dict], trusted: int, draw: Draw = draw_plots) -> list[Path]:
    """Plot the `curve` of `score_pairs`. A curve with no NED gives no files.

    Importing Matplotlib and drawing take most of a second, which a `draw` that keeps its results can save.
    """
    points = [point for point in curve if point["ned"] is not None and point["coverage"] is not None]
    images = {folder / name: image for name, image in draw(points, trusted).items()} if points else {}
    for path, image in images.items():
        write_bytes(path, image)
    return list(images)


def _draw(axes: "Axes", points: list[dict], across: str, trusted: int) -> None:
    positions = [point[across] * (100 if across == "coverage" else 1) for point in points]
    for key, (label, colour, style) in LINES.items():
        if shown := [
            (x, 100 * point[key]) for x, point in zip(positions, points, strict=True) if point[key] is not None
        ]:
            axes.plot(*zip(*shown, strict=True), style, color=colour, label=label)
    for position, point in zip(positions, points, strict=True):
        if point["pairs"] == trusted:
            label = counted(trusted, "trusted pair")
            axes.plot(position, 100 * point["ned"], "o", color="black", label=label, clip_on=False)
    axes.set(ylabel="NED (%)", ylim=(0, max(10, axes.get_ylim()[1])))
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="best", frameon=False)
