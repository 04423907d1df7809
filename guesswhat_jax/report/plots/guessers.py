"""The ensembles paper's Figures 2 and 4 to 9, and calibration, from scores on test dialogues."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from guesswhat_jax.report.plots.figure import Plot, Rows, line_style, plot

_KINDS = ("total", "data", "model")
_OUTCOMES = ("failed", "successful")
_PLANE = {"xlabel": "data uncertainty", "ylabel": "model uncertainty"}
_UNCERTAINTIES = (
    "Data uncertainty is the mean entropy of the members' beliefs, and model uncertainty is what "
    "their disagreement adds."
)
_FIVE = f"These are the test games with five candidates. {_UNCERTAINTIES}"


@dataclasses.dataclass(frozen=True)
class System:
    """One guesser's scores on test dialogues."""

    name: str
    encoder: str
    metrics: dict[str, Any]
    predictions: Rows
    hits: np.ndarray
    categories: Sequence[str]  # Of each prediction's target. Empty if the games are gone.

    @property
    def by_candidates(self) -> dict[str, Any]:
        """An ensemble's mean uncertainties, by the number of candidates."""
        return self.metrics["ensemble"]["uncertainty"]["by_candidates"]

    def per_game(self, kind: str) -> np.ndarray:
        """Returns each game's "total", "data" or "model" uncertainty."""
        return np.array([row[f"{kind}_uncertainty"] for row in self.predictions])

    @property
    def has_five(self) -> np.ndarray:
        """Whether each game has five candidates."""
        return np.array([len(row["candidate_ids"]) == 5 for row in self.predictions])


def guesser_plots(systems: Sequence[System]) -> Iterator[Plot | str]:
    """Yields each plot, or else a sentence on what it would need."""
    ensembles = [system for system in systems if "ensemble" in system.metrics]
    yield _by_distractors(systems)
    if ensembles:
        one_encoder = [system for system in ensembles if system.encoder == ensembles[0].encoder]
        yield _uncertainty_bars("Figure 4: uncertainty by ensemble", one_encoder)
    yield _supercategories(systems[0])
    if not ensembles:
        yield "Figures 4 and 6 to 9 need an ensemble."
    else:
        yield from (_by_candidates(ensembles), _single_games(ensembles))
        known = [system for system in ensembles if system.categories]
        yield _by_frequency(known) if known else "Figure 8 needs the runs' data."
        if len(one_encoder) < len(ensembles):
            yield _uncertainty_bars("Figure 9: uncertainty by encoder", ensembles)
        else:
            yield "Figure 9 is Figure 4 across encoders, and needs ensembles of two of them."
    yield _calibration(systems)


def _by_distractors(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        for number, system in enumerate(systems):
            groups = system.metrics["by_same_category_distractors"]
            counts, scores = list(map(int, groups)), list(groups.values())
            style, bounds = line_style(number), np.array([s["interval"] for s in scores]).T
            axes[0].plot(
                counts, [score["accuracy"] for score in scores], label=system.name, **style
            )
            axes[0].fill_between(counts, *bounds, color=style["color"], alpha=0.1, lw=0)
        axes[0].set(xlabel="distractors of the target's category", ylabel="accuracy, %")
        axes[0].locator_params("x", integer=True)

    note = (
        "A distractor is any candidate but the target. The more of them share its category, the "
        "harder a game is. Bands are 95% intervals."
    )
    return plot("Figure 2: accuracy by distractors", note, 1, draw)


def _uncertainty_bars(title: str, systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        for panel, kind in zip(axes, _KINDS, strict=True):
            for number, system in enumerate(systems):
                groups = system.by_candidates.get("5", {})
                heights = [groups.get(o, {}).get(f"{kind}_uncertainty", np.nan) for o in _OUTCOMES]
                width = 0.8 / len(systems)
                places = np.arange(2) - 0.4 + width * (number + 0.5)
                panel.bar(places, heights, width, label=system.name)
            panel.set(ylabel=f"{kind} uncertainty", xticks=[0, 1], xticklabels=_OUTCOMES)

    return plot(title, _FIVE, 3, draw)


def _supercategories(system: System) -> Plot:
    groups = system.metrics["by_supercategory"]
    names = sorted(groups, key=lambda name: groups[name]["count"])

    def draw(axes: list[Axes]) -> None:
        axes[0].barh(names, [groups[name]["count"] for name in names])
        axes[0].set(xlabel="games")

    return plot(
        "Figure 5: targets by super-category",
        f"The bars count the test games of {system.name}, by the kind of their target.",
        1,
        draw,
    )


def _by_candidates(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        axes[1].sharex(axes[0])
        axes[1].sharey(axes[0])
        for panel, outcome in zip(axes, _OUTCOMES, strict=True):
            panel.set(title=outcome, **_PLANE)
            for number, system in enumerate(systems):
                points = {
                    count: [groups[outcome][f"{kind}_uncertainty"] for kind in _KINDS[1:]]
                    for count, groups in system.by_candidates.items()
                    if 3 <= int(count) <= 15 and outcome in groups
                }
                style: Any = line_style(number) | {"linestyle": "none", "label": system.name}
                panel.plot(*np.reshape(list(points.values()), (-1, 2)).T, **style)
                for count, (x, y) in points.items():
                    panel.annotate(count, (x, y), (2, 2), textcoords="offset points", fontsize=7)

    note = (
        "Each point is the mean of the test games with that many candidates, from 3 to 15. That "
        f"number is the entropy's base, so compare points that have the same one. {_UNCERTAINTIES}"
    )
    return plot("Figure 6: uncertainty by candidates", note, 2, draw)


def _single_games(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        for panel, system in zip(axes, systems, strict=True):
            data, model = system.per_game("data"), system.per_game("model")
            for label, chosen, colour in zip(
                _OUTCOMES[::-1], (system.hits, ~system.hits), ("C0", "C1"), strict=True
            ):
                games = chosen & system.has_five
                panel.scatter(
                    data[games],
                    model[games],
                    8,
                    colour,
                    alpha=0.5,
                    lw=0,
                    label=label,
                    rasterized=True,
                )
            panel.set(title=system.name, **_PLANE)

    return plot("Figure 7: uncertainty of single games", _FIVE, len(systems), draw)


def _by_frequency(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        for number, system in enumerate(systems):
            scores, doubts = axes[2 * number : 2 * number + 2]
            _, category, frequencies = np.unique(
                system.categories, return_inverse=True, return_counts=True
            )
            series = {"accuracy": (scores, 100 * system.hits, np.ones_like(system.hits), "C2")} | {
                f"{kind} uncertainty": (doubts, system.per_game(kind), system.has_five, colour)
                for kind, colour in (("data", "C1"), ("model", "C3"))
            }
            for label, (panel, values, chosen, colour) in series.items():
                counts = np.bincount(category, chosen)
                x = frequencies[counts > 0]
                y = np.bincount(category, values * chosen)[counts > 0] / counts[counts > 0]
                panel.plot(x, y, ".", color=colour, alpha=0.5, label=label)
                if len(set(x)) > 1:
                    ends = np.linspace(x.min(), x.max(), 50)
                    fit = np.polyval(np.polyfit(np.log(x), y, 1), np.log(ends))
                    panel.plot(ends, fit, color=colour)
                panel.set(title=system.name, xlabel="test games of the category")
                if frequencies.max() >= 20 * frequencies.min():
                    panel.set_xscale("log")
            scores.set(ylabel="accuracy, %", ylim=(-3, 103))
            doubts.set(ylabel="uncertainty", ylim=(-0.03, 1.03))

    note = (
        "Each point is one category of target, and each line is a fit to the logarithm of their "
        f"counts. Uncertainties are of the games with five candidates. {_UNCERTAINTIES}"
    )
    return plot("Figure 8: by the target's frequency", note, 2 * len(systems), draw)


def _calibration(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        reliability, risk = axes
        reliability.plot([0, 100], [0, 100], ":", color="grey")
        for number, system in enumerate(systems):
            bins, label = system.metrics["calibration"]["bins"], system.name
            curve = system.metrics["risk_coverage"]["risk_by_coverage"]
            points = ([each[key] for each in bins] for key in ("confidence", "accuracy"))
            reliability.plot(*points, label=label, **line_style(number))
            risk.plot(list(map(int, curve)), list(curve.values()), **line_style(number))
        reliability.set(xlabel="confidence, %", ylabel="accuracy, %")
        risk.set(xlabel="most confident games, %", ylabel="errors among them, %")

    note = (
        "The first panel groups guesses by their confidence, in ten bins. A guesser that is right "
        "as often as it believes lies on the dotted diagonal. The second shows how the errors fall "
        "if it guesses only in the games that it is surest of."
    )
    return plot("Calibration", note, 2, draw)
