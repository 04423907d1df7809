"""The ensembles paper's Figures 2 and 4 to 9, and calibration, from scores on test dialogues."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from guesswhat_jax.report.plots import Plot, Rows, plot

_KINDS = ("total", "data", "model")
_OUTCOMES = ("failed", "successful")
_PLANE = {"xlabel": "data uncertainty", "ylabel": "model uncertainty"}
_FIVE = "Games with five candidates."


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
        for system in systems:
            groups = system.metrics["by_same_category_distractors"]
            counts, scores = list(map(int, groups)), list(groups.values())
            axes[0].plot(counts, [score["accuracy"] for score in scores], ".-", label=system.name)
            axes[0].fill_between(counts, *np.array([s["interval"] for s in scores]).T, alpha=0.12)
        axes[0].set(xlabel="distractors of the target's category", ylabel="accuracy, %")
        axes[0].locator_params("x", integer=True)

    return plot("Figure 2: accuracy by distractors", "With 95% intervals.", 1, draw)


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

    return plot("Figure 5: targets by super-category", f"Of {system.name}'s games.", 1, draw)


def _by_candidates(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        axes[1].sharex(axes[0])
        axes[1].sharey(axes[0])
        for panel, outcome in zip(axes, _OUTCOMES, strict=True):
            panel.set(title=outcome, **_PLANE)
            for system in systems:
                points = {
                    count: [groups[outcome][f"{kind}_uncertainty"] for kind in _KINDS[1:]]
                    for count, groups in system.by_candidates.items()
                    if 3 <= int(count) <= 15 and outcome in groups
                }
                panel.plot(*np.reshape(list(points.values()), (-1, 2)).T, ".", label=system.name)
                for count, (x, y) in points.items():
                    panel.annotate(count, (x, y), (2, 2), textcoords="offset points", fontsize=6)

    note = "Means for 3 to 15 candidates. That number is the entropy's base, so compare within it."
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
        for panel, system in zip(axes, systems, strict=True):
            _, category, frequencies = np.unique(
                system.categories, return_inverse=True, return_counts=True
            )
            series = {"accuracy": (system.hits, np.ones_like(system.hits), "C2")} | {
                f"{kind} uncertainty": (system.per_game(kind), system.has_five, colour)
                for kind, colour in (("data", "C1"), ("model", "C3"))
            }
            for label, (values, chosen, colour) in series.items():
                counts = np.bincount(category, chosen)
                x = np.log10(frequencies[counts > 0])
                y = np.bincount(category, values * chosen)[counts > 0] / counts[counts > 0]
                panel.plot(x, y, ".", color=colour, alpha=0.5, label=label)
                if len(set(x)) > 1:
                    panel.plot(
                        np.sort(x), np.polyval(np.polyfit(x, y, 1), np.sort(x)), color=colour
                    )
            panel.set(title=system.name, xlabel="log10 of the category's games", ylim=(-0.03, 1.03))

    note = (
        "A point per target category, and a linear fit. Uncertainties are of five-candidate games."
    )
    return plot("Figure 8: by the target's frequency", note, len(systems), draw)


def _calibration(systems: Sequence[System]) -> Plot:
    def draw(axes: list[Axes]) -> None:
        reliability, risk = axes
        reliability.plot([0, 100], [0, 100], ":", color="grey")
        for system in systems:
            bins, label = system.metrics["calibration"]["bins"], system.name
            curve = system.metrics["risk_coverage"]["risk_by_coverage"]
            reliability.plot(
                *([b[k] for b in bins] for k in ("confidence", "accuracy")), ".-", label=label
            )
            risk.plot(list(map(int, curve)), list(curve.values()))
        reliability.set(xlabel="confidence, %", ylabel="accuracy, %")
        risk.set(xlabel="most confident games, %", ylabel="errors among them, %")

    return plot("Calibration", "Ten bins of equal width.", 2, draw)
