"""The words around a panel: its legend, its caption, and why it is empty."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

LETTER_WIDTH = 0.062  # In inches, on average, for small text.


def _wrapped(ax: Any, text: str) -> str:
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    return textwrap.fill(text, max(20, int(inches / LETTER_WIDTH)))


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    """A legend beside the panel, where it covers nothing. It has as many columns as it needs to be no taller."""
    columns = math.ceil(len(names) / max(3, int(ax.bbox.height / ax.figure.dpi / 0.19) - 1))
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
    """Small print above the panel. It is the title, so a title of the user's own replaces it."""
    ax.set_title(_wrapped(ax, " ".join(sentences)), fontsize="small", parse_math=False)


def explain(ax: Any, reason: str) -> None:
    """Say, in the middle of a panel, why it lacks what it was meant to show."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    place = {"transform": ax.transAxes, "ha": "center", "va": "center", "in_layout": False}
    ax.text(0.5, 0.5, _wrapped(ax, reason), fontsize="small", bbox=box, parse_math=False, **place)
    if not ax.has_data():
        ax.set(xticks=[], yticks=[])
