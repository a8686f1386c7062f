"""The paper's two plots: NED against coverage, and against the number of pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import cycle
from typing import TYPE_CHECKING, Any

from gpu_utd.errors import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ACROSS = ("coverage", "pairs")
LINES = {"ned": ("NED", "#1f5fa8", "-"), "first_pair_ned": ("First-pair NED", "#d9730d", "--")}


@dataclass(frozen=True)
class Series:
    """One system in a plot. Points have `ned`, `coverage` and maybe `pairs`."""

    name: str
    curve: list[dict]
    marked: list[dict]


def draw_plots(curve: list[dict], trusted: int) -> dict[str, bytes]:
    """The `curve` of `score_pairs` with the trusted pairs marked, as PNGs by file name. None if it has no NED."""
    points, images = [point for point in curve if point["ned"] is not None and point["coverage"] is not None], {}
    for across in ACROSS if points else ():
        figure = _figure(6, 4)
        axes = figure.add_axes((0.11, 0.13, 0.85, 0.83))  # automatic layout would cost more than the drawing
        for key, (label, colour, style) in LINES.items():
            _plot(axes, points, across, key, linestyle=style, color=colour, label=label)
        if marked := [point for point in points if point["pairs"] == trusted]:
            _mark(axes, marked, across, marker="o", color="black", label=counted(trusted, "trusted pair"))
        _finish(axes, across)
        axes.legend(loc="best", frameon=False)
        images[f"ned_{across}.png"] = _png(figure)
    return images


def draw_comparison(systems: Sequence[Series], published: Sequence[Series]) -> bytes:
    """Both plots side by side, as a PNG."""
    from matplotlib.lines import Line2D

    figure = _figure(11, 4.2 + 0.12 * (len(systems) + len(published)), layout="constrained")
    styles: list[dict] = [
        {"color": f"C{n % 10}", "linestyle": ("-", "--", ":")[n // 10 % 3], "marker": "o"} for n in range(len(systems))
    ]
    styles += [
        {"color": "black", "linestyle": "", "marker": marker, "fillstyle": "none"}
        for marker, _ in zip(cycle("s^D"), published)
    ]
    for axes, across in zip(figure.subplots(1, 2, sharey=True), ACROSS, strict=True):
        for series, style in zip([*systems, *published], styles, strict=True):
            _plot(axes, series.curve, across, "ned", **style | {"marker": ""})
            _mark(axes, series.marked, across, **style)
        _finish(axes, across)
        axes.label_outer()
    handles, names = [Line2D([], [], **style) for style in styles], [each.name for each in (*systems, *published)]
    legend = figure.legend(handles, [" " + name for name in names], loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a folder's name may hold a $, or start with the _ that hides a label
    return _png(figure)


def _figure(width: float, height: float, **options: Any) -> "Figure":
    from matplotlib.figure import Figure  # pyplot is slower to import

    return Figure(figsize=(width, height), dpi=150, **options)


def _plot(axes: "Axes", points: list[dict], across: str, key: str, **style: Any) -> None:
    scale = 100 if across == "coverage" else 1
    if shown := [
        (scale * each[across], 100 * each[key]) for each in points if None not in (each.get(across), each[key])
    ]:
        axes.plot(*zip(*shown, strict=True), **style)


def _mark(axes: "Axes", points: list[dict], across: str, **style: Any) -> None:
    _plot(axes, points, across, "ned", **style | {"linestyle": "", "clip_on": False})


def _finish(axes: "Axes", across: str) -> None:
    from matplotlib.ticker import EngFormatter, NullLocator

    if across == "coverage":
        axes.set(xlabel="Coverage (%)", xlim=(0, 100))
    else:
        axes.set(xlim=(1, max(10, 1.3 * axes.dataLim.x1)), xlabel="Number of pairs", xscale="log")
        axes.xaxis.set_major_formatter(
            EngFormatter(sep="")
        )  # the log axis's own labels are maths, which is slow to set
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set(ylabel="NED (%)", ylim=(0, max(10, axes.get_ylim()[1])))
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def _png(figure: "Figure") -> bytes:
    figure.savefig(image := BytesIO(), format="png", pil_kwargs={"compress_level": 1})
    return image.getvalue()
