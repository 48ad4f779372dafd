"""What the figures are drawn with: panels, axes, marks, guides and words.

matplotlib is imported only in this folder, and only when a plot is asked for.

Users' names and levels are always drawn with `parse_math=False`, so that a $ in one stays a $.
"""

import math
import textwrap
from collections.abc import Sequence
from colorsys import hls_to_rgb
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.data.convert import is_instance
from lmpy.data.times import wall_clock
from lmpy.data.values import TIMES, Numbers, Value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = "#4a5a6a"
LINE = "#d1495b"
GUIDE = "#999999"
PALE = "#cfcfcf"
LIGHT_POINTS = "#aab4be"  # For points that estimates must stand out from.

# More lines than this cannot be told apart.
MOST_COLOURS = 40
# More points than this are drawn as a density.
MOST_POINTS = 5000
# A line that turns more often than this would merge into a slab at the usual width.
MOST_TURNS = 100

# The size of small text, in inches: the average width of a letter, and the height of a line.
LETTER_WIDTH = 0.062
LINE_HEIGHT = 0.19


def colours(count: int) -> list[str]:
    """Return a colour for each line. Beyond ten, the hues go round the wheel and neighbours differ in lightness."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if count <= 10:
        return [LINE] if count == 1 else [to_hex(colormaps["tab10"](i)) for i in range(count)]
    return [to_hex(hls_to_rgb(i / count, (0.45, 0.27, 0.65)[i % 3], 0.75)) for i in range(count)]


# Panels and their axes.


def panels(count: int, ax: Any, size: tuple[float, float] = (4.6, 3.6)) -> tuple["Figure", list[Any]]:
    """Return a figure and `count` axes: those in `ax` if the user gave any, or else new ones."""
    if ax is not None:
        axes = list(np.ravel(np.array(ax, object)))
        if not all(is_instance(panel, "matplotlib.axes", "Axes") for panel in axes):
            raise LmpyError("ax must be matplotlib axes, one for each panel, as from plt.subplots().")
        if len(axes) != count:
            raise LmpyError(f"This plot has {count} panels, so ax needs {count} axes, not {len(axes)}.")
        return _shown_once(axes[0].figure.figure), axes
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib") from error
    columns = count if count <= 3 else 2 if count == 4 else 3
    rows = math.ceil(count / columns)
    scale = 1.4 if count == 1 else 1.0
    figure = pyplot.figure(figsize=(scale * size[0] * columns, scale * size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return _shown_once(figure), axes


def _shown_once(figure: "Figure") -> "Figure":
    """Make the figure close once a notebook has shown it, since a notebook then shows every open figure again."""
    from matplotlib import get_backend

    if figure.canvas.manager is not None and "inline" in get_backend():
        figure._repr_mimebundle_ = partial(_close, figure)  # type: ignore[attr-defined]
    return figure


def _close(figure: "Figure", **_: object) -> None:
    from matplotlib import pyplot

    pyplot.close(figure)


def name_axes(ax: Any, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.set_title(title, parse_math=False)


def name_ticks(axis: Any, names: Sequence[str], most: int = 60) -> None:
    """Label the positions 0, 1, 2, … of an axis, skipping some if there are more than `most`."""
    step = math.ceil(len(names) / most)
    slanted = axis.axis_name == "x" and sum(map(len, names[::step])) > 40
    options = {"rotation": 45, "ha": "right"} if slanted else {}
    axis.set_ticks(range(0, len(names), step), names[::step], parse_math=False, **options)
    axis.axes.set(**{f"{axis.axis_name}lim": (-0.5, len(names) - 0.5)})


def coordinates(axis: Any, values: Array, like: Value | None) -> Array:
    """Return the axis coordinates of values of the column `like`. Dates and times also make it a date axis."""
    if not isinstance(like, Numbers) or like.kind not in TIMES:
        return values
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if not axis.have_units():
        zone = pd.Timestamp(0, tz=None if like.kind == "period" else like.zone).tzinfo
        axis.axis_date(zone)
        axis.set_major_locator(AutoDateLocator(zone, minticks=3, maxticks=8))
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator(), zone))
    known = np.isfinite(values)
    result = np.full(len(values), np.nan)

    def convert(numbers: Array) -> Array:
        # Periods have no zone, and an axis that pandas drew counts on the local clock. Others count in UTC.
        zone = like.zone if like.kind == "period" or hasattr(axis, "freq") else None
        return np.asarray(axis.convert_units(wall_clock(numbers, like.kind, zone).to_numpy()), float)

    result[known] = convert(values[known])
    if like.kind == "period":  # A fraction of a period lies that far towards the next.
        result[known] += values[known] % 1 * (convert(values[known] + 1) - result[known])
    return result


def x_limits(ax: Any) -> Array:
    return np.array(ax.get_xlim())


def x_from_zero(ax: Any) -> None:
    """Start the x axis at zero, and fix both ranges so that contours drawn afterwards do not widen them."""
    ax.set(xlim=(0, None), ylim=ax.get_ylim())


def y_from_zero(ax: Any) -> None:
    ax.set_ylim(bottom=0)


def common_y_limits(axes: Sequence[Any]) -> None:
    """Give the panels one vertical scale, so that heights can be compared between them."""
    limits = [panel.get_ylim() for panel in axes]
    for panel in axes:
        panel.set_ylim(np.min(limits), np.max(limits))


# Points, lines and intervals.


def bins(values: Array, number: int) -> Array:
    """Return the index of each value's bin, among `number` bins of equal width."""
    return np.minimum(((values - values.min()) / (np.ptp(values) or 1.0) * number).astype(int), number - 1)


def equal_groups(values: Array, number: int) -> Array:
    """Return the index of each value's bin, among at most `number` of about equal counts. Ties stay together."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= number:
        return places
    middles = (counts.cumsum() - counts / 2) / len(values)
    return np.unique((middles * number).astype(int), return_inverse=True)[1][places]


def jittered(codes: Array, width: float) -> Array:
    """Return the codes plus uniform noise within ±width, so that points do not overlap. The noise is seeded."""
    return codes + np.random.default_rng(0).uniform(-width, width, len(codes))


def scatter(
    ax: Any,
    x: Array,
    y: Array,
    colour: str = POINTS,
    behind: bool = False,
    areas: Array | None = None,
    opacity: float = 1.0,
) -> None:
    """Draw the points, with any relative `areas`. Very many become one for each cell of a grid, darker for more."""
    from matplotlib.colors import to_rgba_array

    shown = np.isfinite(x) & np.isfinite(y)
    x = x[shown]
    y = y[shown]
    layer = 0.5 if behind else 1
    if len(x) <= MOST_POINTS:
        few = len(x) <= 500
        sizes = (18 if few else 7) * (1 if areas is None else areas[shown])
        ax.scatter(x, y, s=sizes, color=colour, alpha=opacity * (0.75 if few else 0.4), linewidths=0, zorder=layer)
        return
    cell = bins(x, 150) * 120 + bins(y, 120)
    counts = np.bincount(cell)
    occupied = np.flatnonzero(counts)
    colours = to_rgba_array(colour).repeat(len(occupied), axis=0)
    colours[:, 3] = opacity * (0.2 + 0.8 * (np.log(counts[occupied]) / math.log(max(2, counts.max()))) ** 2)
    means = (np.bincount(cell, values)[occupied] / counts[occupied] for values in (x, y))
    ax.scatter(*means, s=5, color=colours, linewidths=0, rasterized=True, zorder=layer)


def rings(ax: Any, x: Array, y: Array, colour: str = POINTS) -> None:
    """Draw open circles, for summaries of the points."""
    ax.scatter(x, y, s=42, facecolors="white", edgecolors=colour, linewidths=1.4, zorder=1.8)


def curve(
    ax: Any, x: Array, y: Array, lower: Array | None = None, upper: Array | None = None, colour: str = LINE
) -> Any:
    """Draw a line, with a band from `lower` to `upper` if given, and return its handle for a legend.

    A dense zigzag, such as years of a weekly cycle, is thin and light, and lies under the points.
    """
    y = np.where(np.isinf(y), np.nan, y)
    steps = np.diff(y)
    steps = steps[np.abs(steps) > 1e-10 * np.abs(y[1:])]  # A flat line turns only by rounding.
    dense = np.count_nonzero(np.diff(np.sign(steps))) > MOST_TURNS
    if lower is not None:
        ax.fill_between(
            x, lower, upper, color=colour, alpha=0.14 if dense else 0.2, linewidth=0, zorder=0.7 if dense else 1
        )
    style = {"linewidth": 0.35, "alpha": 0.35, "zorder": 0.8} if dense else {"linewidth": 1.6}
    return ax.plot(x, y, color=colour, **style)[0]


def faint_line(ax: Any, x: Array, y: Array, colour: str) -> None:
    """Draw a thin line under the main ones, or a dash if it has only one point."""
    marker = "_" if len(x) == 1 else ""
    ax.plot(x, y, color=colour, linewidth=0.7, alpha=0.4, marker=marker, markersize=14, zorder=1.2, gid="faint")


def smoother(
    ax: Any, x: Array, y: Array, lower: Array | None = None, upper: Array | None = None, colour: str = LINE
) -> Any:
    """Draw a `curve` through points. They alone set the limits, since it can swing far out where they are few."""
    limits = ax.dataLim.frozen()
    line = curve(ax, x, y, lower, upper, colour)
    ax.dataLim.set(limits)
    return line


def stems(ax: Any, x: Array, y: Array) -> None:
    """Draw vertical lines from zero up to y. Only the tallest 2,000 are drawn, since they hide the rest."""
    tallest = np.argsort(-np.nan_to_num(y))[:2000]
    ax.vlines(x[tallest], 0, y[tallest], color=POINTS, linewidth=0.8)


def error_bars(ax: Any, x: Array, y: Array, lower: Array, upper: Array, colour: str = LINE) -> Any:
    """Draw points with error bars from `lower` to `upper`, and return their handle for a legend."""
    ax.vlines(x, np.where(np.isinf(lower), y, lower), np.where(np.isinf(upper), y, upper), color=colour, linewidth=2)
    for limits, edge in ((lower, 0), (upper, 1)):  # A bar with no end runs to the edge of the view.
        for point in np.column_stack([x, y])[np.isinf(limits)]:
            arrow = {"arrowstyle": "->", "color": colour, "linewidth": 2}
            ax.annotate("", (point[0], edge), point, ("data", "axes fraction"), "data", arrow)
    return ax.plot(x, y, "D", color=colour, markersize=6, markeredgecolor="white")[0]


def crossbars(ax: Any, x: Array, y: Array) -> None:
    """Draw a level line at each estimate, wider than the jittered points around it."""
    ax.hlines(y, x - 0.3, x + 0.3, color=LINE, linewidth=1.6, zorder=1.5)


def write_above(ax: Any, x: Array, y: Array, texts: Sequence[str], colour: str) -> list[Any]:
    """Write each text just above its point, and return what was written."""
    ax.margins(y=0.1)
    style = {"ha": "center", "color": colour, "bbox": {"color": "white", "pad": 0}}  # It may lie on another bar.
    return [
        ax.annotate(text, (a, b), (0, 4), textcoords="offset points", parse_math=False, **style)
        for a, b, text in zip(x, y, texts)
    ]


def keep_apart(figure: "Figure", texts: Sequence[Any]) -> None:
    """Turn the texts of `write_above` on end if any collide, and then lift each one clear of those below it."""
    texts = [text for text in texts if text.get_text() and np.isfinite(text.xy).all()]
    figure.draw_without_rendering()  # Only the finished layout says where they are.
    boxes = [text.get_window_extent().padded(1) for text in texts]
    if all(box.count_overlaps(boxes) == 1 for box in boxes):
        return
    for text in texts:
        text.set(rotation=90 if len(text.get_text()) > 1 else 0, va="bottom", fontsize="small")
    figure.draw_without_rendering()
    taken: list[Any] = []
    for text in sorted(texts, key=lambda text: text.xy[1]):
        box = text.get_window_extent()
        bottom = box.y0
        for other in sorted(taken, key=lambda other: other.y0):
            if box.overlaps(other):
                box = box.translated(0, other.y1 - box.y0 + 4)
        text.xyann = (0, 4 + (box.y0 - bottom) * 72 / figure.dpi)
        taken.append(box)


def labelled_intervals(
    names: Sequence[str],
    values: Array,
    lower: Array,
    upper: Array,
    label: str,
    ax: Any,
    null: float = 0.0,
    log: bool = False,
    fine: bool = False,
) -> "Figure":
    """Draw a named row for each value, from the top down, with its interval, and a dotted line at `null`.

    `fine` marks are for rows that must share a small panel.
    """
    places = np.arange(len(names))
    figure, (ax,) = panels(1, ax, (4.6, min(1.0 + 0.2 * len(places), 10)))
    ax.hlines(places, lower, upper, color=POINTS, linewidth=0.7 if fine else None)
    ax.plot(values, places, "o", color=LINE, markersize=2 if fine or len(places) > 60 else 6)
    ax.axvline(null, color=GUIDE, linestyle=":", linewidth=0.9, zorder=1)
    name_ticks(ax.yaxis, names)
    ax.invert_yaxis()
    name_axes(ax, label, "")
    if log:
        _log_x(ax)
    return figure


def _log_x(ax: Any) -> None:
    """Make the x axis logarithmic, with plain numbers at as many ticks as its range has room for."""
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    locator: ticker.Locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    if decades > 0.6:
        locator = ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if decades < 1.5 else (1, 2, 5) if decades < 3 else (1,))
    ax.xaxis.set(major_locator=locator, major_formatter="{x:g}", minor_locator=ticker.NullLocator())


# Guides, and the names of points.


def line_height(ax: Any) -> float:
    """Return the height of a line of small text, in the units of the y axis."""
    return float(np.ptp(ax.get_ylim()) * LINE_HEIGHT * ax.figure.dpi / ax.bbox.height)


def reference_line(ax: Any, x: Array, y: Array) -> None:
    """Draw a dashed line for reference, which does not change the limits."""
    ax.plot(x, y, color=GUIDE, linestyle="--", linewidth=0.9, zorder=0.8, scalex=False, scaley=False)


def guide_band(ax: Any, x: Array, lower: Array, upper: Array) -> None:
    """Shade the range that points are expected to lie in."""
    ax.fill_between(x, lower, upper, color=GUIDE, alpha=0.2, linewidth=1, zorder=0.6)


def name_line(ax: Any, x: Array, y: Array, name: str, to_right: bool = False) -> None:
    """Name a line at the last of these points that is in view, unless that would cover another line's name.

    `to_right` puts it on the right of the line if there is room, away from a neighbour on the left.
    """
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    inside = [(a, b) for a, b in zip(x, y) if left <= a <= right and bottom <= b <= top]
    if not inside:
        return
    # The name ends at the line's end, so it is clear above a rising line and below a falling one.
    rising = y[-1] > y[0]
    at_top = inside[-1][1] > top - 0.07 * (top - bottom)
    above = rising and not at_top
    after = rising and at_top
    if to_right and inside[-1][0] < right - 0.2 * (right - left):
        above = not rising
        after = True
    place = {"ha": "left" if after else "right", "va": "bottom" if above else "top", "textcoords": "offset points"}
    style = {"color": GUIDE, "fontsize": "small", "bbox": {"color": "white", "pad": 0}, "zorder": 0.9, "gid": "guide"}
    taken = [text.get_window_extent() for text in ax.texts if text.get_gid() == "guide"]
    text = ax.annotate(name, inside[-1], (3 if after else -3, 3 if above else -3), **place, **style)
    if text.get_window_extent().count_overlaps(taken):
        text.remove()


def zero_line(ax: Any) -> None:
    ax.axhline(0, color=GUIDE, linestyle=":", linewidth=0.9, zorder=1)


def divider(ax: Any, x: float) -> None:
    ax.axvline(x, color=GUIDE, linestyle=":", linewidth=1.2, zorder=1)


def name_points(ax: Any, x: Array, y: Array, names: Sequence[str]) -> None:
    """Name each point on its side towards the middle, moving the name down to clear an earlier one."""
    ax.scatter(x, y, s=18, color=POINTS, linewidths=0)
    left, right = ax.get_xlim()
    bottom, top = ax.get_ylim()
    taken: list[tuple[float, float]] = []
    for a, b, name in sorted(zip(x, y, names), key=lambda point: -point[1]):
        across = (a - left) / (right - left)
        height = (b - bottom) / (top - bottom)
        for other_across, other_height in taken:
            if abs(across - other_across) < 0.025 * (len(name) + 1) and height > other_height - 0.05:
                height = other_height - 0.05
        taken.append((across, height))
        side = 1 if across < 0.5 else -1
        place = (a + side * 0.015 * (right - left), bottom + height * (top - bottom))
        ax.text(*place, name, fontsize="small", va="center", ha="left" if side > 0 else "right", parse_math=False)


# Legends and captions.


def _wrapped(ax: Any, text: str) -> str:
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    return textwrap.fill(text, max(20, int(inches / LETTER_WIDTH)))


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    """Put a legend beside the panel, where it covers nothing, in as many columns as keep it no taller."""
    columns = math.ceil(len(names) / max(3, int(ax.bbox.height / ax.figure.dpi / LINE_HEIGHT) - 1))
    style = {"frameon": False, "fontsize": "small", "ncols": columns, "columnspacing": 1, "handlelength": 1.4}
    # The names are set afterwards, since matplotlib would hide one that starts with _.
    box = ax.legend(handles, ["?"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), **style)
    box.set_title(title)
    for line in box.get_lines():  # A dense line is too faint to show its colour in so short a piece.
        line.set(linewidth=1.6, alpha=1)
    for text, name in zip([box.get_title(), *box.get_texts()], [title, *names]):
        text.set(text=textwrap.fill(name, 24), parse_math=False)
    if ax.figure.figure.get_layout_engine() is None:  # Nothing else will make room, so the panel gives up some.
        left, bottom, width, height = ax.get_position().bounds
        share = min(0.5, box.get_window_extent().width / ax.bbox.width)
        ax.set_position((left, bottom, width * (1 - share), height))
        ax.set_in_layout(True)


def caption(ax: Any, sentences: Sequence[str]) -> None:
    """Put small print above the panel. It is the title, so a title of the user's own replaces it."""
    ax.set_title(_wrapped(ax, " ".join(sentences)), fontsize="small", parse_math=False)


def explain(ax: Any, reason: str) -> None:
    """Say, in the middle of a panel, why it lacks what it was meant to show."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    place = {"transform": ax.transAxes, "ha": "center", "va": "center", "in_layout": False}
    ax.text(0.5, 0.5, _wrapped(ax, reason), fontsize="small", bbox=box, parse_math=False, **place)
    if not ax.has_data():
        ax.set(xticks=[], yticks=[])
