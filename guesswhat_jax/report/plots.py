"""What all plots share, and the curves of training."""

import dataclasses
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

Rows = Sequence[Mapping[str, Any]]

_COLOURS = matplotlib.colormaps["tab20"]
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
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
    """A finished figure, as SVG for the page and as PDF for a paper."""

    title: str
    note: str
    svg: bytes
    pdf: bytes


def plot(
    title: str, note: str, panels: int, draw: Callable[[list[Axes]], None], columns: int = 3
) -> Plot:
    """Draws a figure of some panels. Whatever `draw` labels goes in one legend."""
    columns = min(columns, panels)
    rows, svg, pdf = -(-panels // columns), io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((2.2 + 3 * columns, 2.9 * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, n + 1) for n in range(panels)]
        draw(axes)
        handles = {
            str(a.get_label()): a for each in axes for a in each.get_legend_handles_labels()[0]
        }
        if handles:
            figure.legend(handles.values(), handles.keys(), loc="outside right upper")
        figure.savefig(svg, format="svg", dpi=120, metadata={"Date": None})
        figure.savefig(pdf, format="pdf", dpi=200, metadata={"CreationDate": None})
    return Plot(title, note, svg.getvalue(), pdf.getvalue())


def learning_curves(logs: Mapping[str, Sequence[Rows]]) -> Plot:
    """Plots the losses in each run's logs, of which each group of members has one."""
    phases = {"train": ("training", "-"), "valid": ("validation", "o")}
    losses = [key for key in _keys(*chain(*logs.values())) if key.endswith("_loss")]

    def draw(axes: list[Axes]) -> None:
        for panel, (name, groups) in zip(axes, logs.items(), strict=True):
            panel.set(title=name, xlabel="step", ylabel="loss")
            for rows, loss, phase in product(groups, losses, phases):
                if points := _points(rows, phase, loss):
                    (label, style), colour = phases[phase], f"C{losses.index(loss)}"
                    lines = panel.plot(*points, style, color=colour, lw=1, ms=4)
                    lines[0].set_label(f"{loss.removesuffix('_loss')}, {label}")

    return plot("Learning curves", "A line for each member.", len(logs), draw)


def validation_curves(logs: Mapping[str, Sequence[Rows]]) -> Plot:
    """Plots the validation scores in each run's logs."""

    def draw(axes: list[Axes]) -> None:
        for panel, (name, groups) in zip(axes, logs.items(), strict=True):
            scores = [key for key in _keys(*groups) if not key.endswith(("_loss", "score"))]
            for rows, score in product(groups, scores):
                if points := _points(rows, "valid", score):
                    panel.plot(*points, "o-", color="C0", lw=1, ms=4)
                    panel.set(title=name, xlabel="step", ylabel=f"{score.replace('_', ' ')}, %")

    return plot("Validation scores", "A line for each member.", len(logs), draw)


def spiel_curves(runs: Mapping[str, tuple[Rows, Rows]]) -> Plot:
    """Plots self-play, from each run's log and the summaries of its rounds."""

    def draw(axes: list[Axes]) -> None:
        validation, won, kept = axes
        for name, (log, rounds) in runs.items():
            scores = [row.get("gameplay_accuracy") for row in log if row["phase"] == "valid"]
            numbers = range(1, len(rounds) + 1)
            validation.plot(np.array(scores, float), "o-", label=name)
            won.plot(numbers, [each["percent_won"] for each in rounds], "o-")
            kept.plot(numbers, [each["buffer"] for each in rounds], "o-")
        labels = "validation gameplay, %", "self-play games won, %", "dialogues in the buffer"
        for panel, label in zip(axes, labels, strict=True):
            panel.set(xlabel="round", ylabel=label)
            panel.locator_params("x", integer=True)

    return plot("SPIEL's rounds", "Round 0 is the supervised Questioner.", 3, draw)


def _points(rows: Rows, phase: str, key: str) -> list[np.ndarray]:
    found = [(row["step"], row[key]) for row in rows if row["phase"] == phase and key in row]
    return [np.array(column) for column in zip(*found, strict=True)]


def _keys(*logs: Rows) -> list[str]:
    return sorted({key for rows in logs for row in rows for key in row} - {"step", "phase"})
