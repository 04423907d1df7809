"""The curves of training and of self-play."""

from collections.abc import Mapping, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from guesswhat_jax.metrics.intervals import accuracy
from guesswhat_jax.report.plots.figure import Plot, Rows, line_style, plot

_LEAST_RANGE = 10  # In points. On a shorter axis, noise would look like progress.


class Rounds(NamedTuple):
    """What a run of self-play has stored."""

    log: Rows
    summaries: Rows
    kept: int
    validation_games: int | None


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

    note = (
        "Each panel shows one run's losses, as lines for training and as dots for validation. "
        "Lower is better. An ensemble has a line for each member."
    )
    return plot("Learning curves", note, len(logs), draw)


def validation_curves(logs: Mapping[str, Sequence[Rows]]) -> Plot:
    """Plots the validation scores in each run's logs."""
    valid = [row for row in chain(*chain(*logs.values())) if row["phase"] == "valid"]
    scores = [key for key in _keys(valid) if not key.endswith(("_loss", "score"))]

    def draw(axes: list[Axes]) -> None:
        for panel, (name, groups) in zip(axes, logs.items(), strict=True):
            for rows, (number, score) in product(groups, enumerate(scores)):
                if points := _points(rows, "valid", score):
                    panel.plot(*points, **line_style(number))[0].set_label(score.replace("_", " "))
            panel.set(title=name, xlabel="step", ylabel="score, %")
            _widen(panel)

    note = (
        "Each panel shows one run's scores on the validation split, where its checkpoint was "
        "chosen. An ensemble has a line for each member."
    )
    return plot("Validation scores", note, len(logs), draw)


def spiel_curves(runs: Mapping[str, Rounds]) -> Plot:
    """Plots self-play, round by round."""

    def draw(axes: list[Axes]) -> None:
        validation, won, buffer = axes
        for number, (name, rounds) in enumerate(runs.items()):
            valid, style = (
                (row for row in rounds.log if row["phase"] == "valid"),
                line_style(number),
            )
            scores = np.array([row.get("gameplay_accuracy") for row in valid], float)
            _with_intervals(validation, 0, scores, rounds.validation_games, style | {"label": name})
            for score in scores[rounds.kept :][:1]:
                validation.plot(rounds.kept, score, "k*", ms=9, label="the round that was kept")
            percentages = np.array([each["percent_won"] for each in rounds.summaries])
            _with_intervals(won, 1, percentages, rounds.summaries[0].get("games"), style)
            sizes = [each["buffer"] for each in rounds.summaries]
            buffer.plot(range(1, len(sizes) + 1), sizes, **style)
        labels = "validation games won, %", "self-play games won, %", "games to learn from"
        for panel, label in zip(axes, labels, strict=True):
            panel.set(xlabel="round", ylabel=label)
            panel.locator_params("x", integer=True, min_n_ticks=1)
        buffer.set_ylim(0, 1.1 * buffer.get_ylim()[1])
        _widen(validation)
        _widen(won)

    note = (
        "In each round the agents play, and the Questioner then learns from those games. Round 0 "
        "is the supervised Questioner. Bars are 95% intervals, and a star marks the round that "
        "was kept."
    )
    return plot("SPIEL's rounds", note, 3, draw)


def _with_intervals(
    panel: Axes, first: int, scores: np.ndarray, games: int | None, style: dict
) -> None:
    panel.plot(rounds := first + np.arange(len(scores)), scores, **style)
    if games and not np.isnan(scores).any():
        bounds = [accuracy(np.arange(games) < round(s * games / 100))["interval"] for s in scores]
        panel.vlines(rounds, *np.transpose(bounds), color=style["color"], alpha=0.5)


def _widen(panel: Axes) -> None:
    low, high = panel.get_ylim()
    span = max(_LEAST_RANGE, high - low)
    top = min((low + high + span) / 2, max(high, 100))
    panel.set_ylim(top - span, top)


def _points(rows: Rows, phase: str, key: str) -> list[np.ndarray]:
    found = [(row["step"], row[key]) for row in rows if row["phase"] == phase and key in row]
    return [np.array(column) for column in zip(*found, strict=True)]


def _keys(*logs: Rows) -> list[str]:
    return sorted({key for rows in logs for row in rows for key in row} - {"step", "phase"})
