"""What all plots share."""

import dataclasses
import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from guesswhat_jax.report.tables.terms import readable

Rows = Sequence[Mapping[str, Any]]

# In inches. The page is the text width of LaTeX's article class, which is narrower than most.
_PAGE, _PHONE, _PANEL, _LEGEND_LINE = 4.75, 3.2, 2.0, 0.17
_LINE = 28  # The most characters in a line of a title or a legend.
_COLOURS = matplotlib.colormaps["tab20"]
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[_COLOURS(n) for n in (*range(0, 20, 2), *range(1, 20, 2))]),
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a user's name is only text.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "guesswhat",  # The same plot then gives the same bytes.
}


@dataclasses.dataclass(frozen=True)
class Plot:
    """A finished figure: as PDF for a paper, and as SVG for a wide and for a narrow screen."""

    title: str
    note: str
    pdf: bytes
    svg: bytes
    narrow_svg: bytes


def plot(title: str, note: str, panels: int, draw: Callable[[list[Axes]], None]) -> Plot:
    """Draws a figure of some panels. Whatever `draw` labels goes in one legend."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        wide, narrow = (
            _drawn(panels, draw, _PAGE, columns=2),
            _drawn(panels, draw, _PHONE, columns=1),
        )
        return Plot(title, note, _saved(wide, "pdf"), _saved(wide, "svg"), _saved(narrow, "svg"))


def line_style(number: int) -> dict[str, Any]:
    """Returns a colour, dashes and a hollow marker, so that equal lines can all still be seen."""
    return {
        "color": f"C{number}",
        "linestyle": ("-", "--", ":", "-.")[number % 4],
        "marker": "os^Dvp"[number % 6],
        "markersize": 3 + 1.5 * (number % 4),
        "markerfacecolor": "none",
        "linewidth": 1,
    }


def _drawn(panels: int, draw: Callable[[list[Axes]], None], width: float, columns: int) -> Figure:
    figure, across = Figure(layout="constrained"), min(columns, panels)
    rows = -(-panels // across)
    axes = [figure.add_subplot(rows, across, n + 1) for n in range(panels)]
    draw(axes)
    handles = {str(a.get_label()): a for each in axes for a in each.get_legend_handles_labels()[0]}
    for each in axes:
        each.set_title(textwrap.fill(each.get_title(), _LINE))
    labels = [textwrap.fill(readable(label), _LINE) for label in handles]
    lines = sum(label.count("\n") + 1 for label in labels) / columns
    figure.set_size_inches(width, _PANEL * rows + _LEGEND_LINE * (lines + bool(labels)))
    if handles:
        figure.legend(handles.values(), labels, loc="outside lower center", ncols=columns)
    return figure


def _saved(figure: Figure, kind: str) -> bytes:
    undated, file = {"CreationDate" if kind == "pdf" else "Date": None}, io.BytesIO()
    figure.savefig(file, format=kind, dpi=160, metadata=undated)
    figure.set_layout_engine("none")  # It is laid out, and another format need not do that again.
    return file.getvalue()
