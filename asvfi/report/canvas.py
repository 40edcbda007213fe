"""What all figures share: a grid of panels with fixed margins, the colours, and the files.

A default run solves in seconds, so drawing must be quick. Hence no layout solver, few ticks, no mathtext, and
logarithmic axes that are linear axes of log10.
"""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from string import ascii_lowercase
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#e69f00", "#cc79a7")
"""Okabe and Ito's, which stay apart under colour blindness. Each also has a marker of its own."""
MARKERS = "os^Dvp"
GREY = "#666666"

_PANEL, _SOLE_PANEL = (2.35, 1.8), (3.4, 2.6)  # inches, as are the margins
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.78, 0.17, 0.58, 0.26
_KEY_ROW, _KEY_LETTER = 0.19, 0.075
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_STYLE: Any = {
    "text.parse_math": False,  # A user's name is text, whatever dollar signs it holds.
    "text.usetex": False,
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "axes.formatter.limits": (-3, 4),
    "axes.formatter.offset_threshold": 3,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.0,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
}


def style(truetype: bool = False) -> AbstractContextManager[None]:
    """Figures are built and saved inside this. The user's own matplotlibrc does not reach them."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    return matplotlib.rc_context(defaults | _STYLE | {"pdf.fonttype": 42 if truetype else 3})


def pen(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index], "marker": MARKERS[index]}


def short(text: object, most: int = 26) -> str:
    """A name on one line, cut in the middle so that it fits."""
    name = " ".join(str(text).split())
    return name if len(name) <= most else f"{name[: most // 2]}…{name[len(name) - (most - 1) // 2 :]}"


def log10(values: ArrayLike, floor: float = 1e-16) -> np.ndarray:
    """An exact zero is drawn at the floor, and an infinite value not at all."""
    logs = np.log10(np.maximum(np.asarray(values, float), floor))
    return np.where(np.isfinite(logs), logs, np.nan)


def powers_of_ten(axis: Axis) -> None:
    """Label an axis on which `log10` of the values has been drawn."""
    low, high = axis.get_view_interval()
    if high - low < 2.5:
        low, high = math.floor(low), math.ceil(high)
    step = math.ceil((high - low) / 5)
    ticks = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
    axis.set_ticks(ticks, [f"10{str(tick).translate(_SUPERSCRIPT)}" for tick in ticks])


def counts_on_log_axis(panel: Axes, values: ArrayLike) -> None:
    """Tick the counts whose `log10` runs along x, from the largest down, leaving out those that would crowd."""
    counts = np.unique(values)[::-1]
    span = max(np.log10(counts[0] / counts[-1]), 0.1)
    ticks = [counts[0]]
    for count in counts[1:]:
        if np.log10(ticks[-1] / count) > span / 7:
            ticks.append(count)
    panel.set_xticks(log10(ticks), [str(tick) for tick in ticks])
    panel.set_xlim(np.log10(counts[-1]) - 0.08 * span, np.log10(counts[0]) + 0.08 * span)


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def band(panel: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
    panel.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)


@dataclass(frozen=True)
class Plate:
    """A finished figure. `name` is that of its files."""

    name: str
    title: str
    caption: str
    figure: Figure

    def files(self, dpi: int) -> dict[str, bytes]:
        png, pdf = BytesIO(), BytesIO()
        self.figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
        self.figure.savefig(pdf, format="pdf", dpi=dpi, metadata={"CreationDate": None})
        return {f"{self.name}.png": png.getvalue(), f"{self.name}.pdf": pdf.getvalue()}


type Key = list[tuple[str, dict[str, Any]]]
"""The labels above a figure, each with the options of its line."""


class Sheet:
    """A figure of `count` panels, filled row by row under one key.

    `left` and `right` widen each panel's margins by so many inches, for names as ticks or for a colour bar.
    """

    def __init__(self, count: int, key: Key, left: float = 0, right: float = 0) -> None:
        self._columns = min(count, 2 if count == 4 or left or right else 3)
        self._left, self._size, self._lettered = _LEFT + left, _PANEL if count > 1 else _SOLE_PANEL, count > 1
        self._cell = (self._left + self._size[0] + _RIGHT + right, _BELOW + self._size[1] + _ABOVE)
        self._rows, self._placed = math.ceil(count / self._columns), 0
        entry_widths = [0.6 + _KEY_LETTER * len(label) for label, _ in key]
        width = max([self._columns * self._cell[0], *entry_widths])
        across = len(key) if sum(entry_widths) <= width else int(width / max(entry_widths))
        key_height = 0.1 + _KEY_ROW * math.ceil(len(key) / across) if key else 0
        self.figure = Figure((width, self._rows * self._cell[1] + key_height))
        if key:
            handles = [Line2D([], [], **options) for _, options in key]
            self.figure.legend(handles, [label for label, _ in key], loc="upper center", ncols=across)

    def panel(self, x: str, y: str, note: str = "") -> Axes:
        """The next panel, with these axis labels, and its letter and a note above it."""
        row, column = divmod(self._placed, self._columns)
        corner = column * self._cell[0] + self._left, (self._rows - 1 - row) * self._cell[1] + _BELOW
        place = np.array([corner, self._size]) / self.figure.get_size_inches()
        panel = self.figure.add_axes(tuple(place.ravel()), xlabel=x, ylabel=y)
        panel.xaxis.set_label_coords(0.5, -0.37 / self._size[1])  # Below the ticks' offset, such as "1e6".
        panel.yaxis.set_label_coords(-0.58 / self._size[0], 0.5)
        panel.locator_params(nbins=4)
        label = f"{note} ({ascii_lowercase[self._placed]})".strip() if self._lettered else note
        panel.text(1, 1.03, label, transform=panel.transAxes, ha="right", va="bottom", fontsize=8.5)
        self._placed += 1
        return panel
