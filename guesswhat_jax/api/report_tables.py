"""The tables of a report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from guesswhat_jax.api.caveats import KEPT_ROUND_0, overlap_with_training
from guesswhat_jax.api.paper_differences import differences
from guesswhat_jax.api.paper_tables import paper_tables
from guesswhat_jax.api.report_sources import Evaluation
from guesswhat_jax.api.runs import Run
from guesswhat_jax.metrics.intervals import paired_gain
from guesswhat_jax.report.tables import Cell, Estimate, Fine, Table

_ALL_PAIRS_UP_TO = 5  # Of more evaluations, each is compared with the first.


def score_tables(evaluations: Sequence[Evaluation]) -> Iterator[Table]:
    header = "run", "evaluation", "task", "score", "chance", "baseline", "count", "data"
    note = (
        "Accuracy, or the probe's F1, in percent. The baseline is the commonest answer, or a "
        "guesser told only the target's category."
    )
    if any(each.run.spiel_round == 0 for each in evaluations):
        note += f" Where it says so, {KEPT_ROUND_0}."
    for each in evaluations:
        note += "".join(
            f" In {each.title}, {said}." for said in overlap_with_training(each.protocol)
        )
    yield Table("Scores", header, [row for each in evaluations for row in _score_rows(each)], note)
    if rows := [_dialogue_row(each) for each in evaluations if each.played]:
        columns = (
            "policy",
            "turn limit",
            "mean turns",
            "games with a repeat, %",
            "absent objects, %",
        )
        yield Table("Played dialogues", ("run", "evaluation", *columns), rows)
    if rows := list(_paired_rows(evaluations)):
        note = "On the same games and targets, in points. The interval ignores variation by seed."
        yield Table("Paired comparisons", ("evaluation", "over", "gain", "games"), rows, note)


def ensemble_tables(
    tests: Mapping[str, Evaluation], titles: Mapping[str, Sequence[str]]
) -> Iterator[Table]:
    """Under an experiment's titles, and any others together."""
    ensembles = {name: test.metrics for name, test in tests.items() if "ensemble" in test.metrics}
    header = "run", "members' mean", "their deviation", "ensemble", "kappa"
    others = [name for name in ensembles if not any(name in names for names in titles.values())]
    for title, names in {**titles, "Ensembles": [*titles.get("Ensembles", ()), *others]}.items():
        if rows := [_ensemble_row(name, ensembles[name]) for name in names if name in ensembles]:
            yield Table(title, (*header, "data uncertainty", "model uncertainty"), rows)


def spiel_tables(
    evaluations: Sequence[Evaluation],
    tests: Mapping[str, Evaluation],
    test_split: Mapping[str, Any],
    runs: Mapping[str, Run],
) -> Iterator[Table]:
    """From runs that have the names of `spiel_paper`'s stages."""
    scores: dict[str, dict[str, Any]] = defaultdict(dict)
    for each in evaluations:
        if tests.get(each.name) is each:
            scores[each.name]["test"] = each.metrics
        elif each.played and each.folder.name != "test":
            scores[each.name][each.folder.name] = each.metrics
    rounds = {name: run.spiel_round for name, run in runs.items()}
    for title, rows in paper_tables(scores, test_split, rounds, _estimate).items():
        columns = [
            name
            for name in next(iter(rows.values()), {})
            if any(r[name] is not None for r in rows.values())
        ]
        if columns:
            cells = [(system, *map(row.get, columns)) for system, row in rows.items()]
            official = any(system.endswith("published") for system in rows)
            note = (
                "" if official else "The paper's layout, on these runs' data and not the paper's."
            )
            note = " ".join([note, "Unlike in the paper:", *differences(title, runs)]).strip()
            yield Table(f"SPIEL {title}", ("system", *columns), cells, note)


def _estimate(score: Mapping[str, Any], key: str = "accuracy") -> Estimate:
    return Estimate(score[key], score["interval"])


def _score_rows(evaluation: Evaluation) -> Iterator[Sequence[Cell]]:
    metrics, protocol = evaluation.metrics, evaluation.protocol
    names = evaluation.label, evaluation.folder.name
    data = metrics["count"], f"{protocol.get('split') or protocol['games']}, {protocol['data'][:8]}"
    for name, score in metrics.get("sets", {}).items():
        yield *names, f"probe, {name}", _estimate(score, "f1"), None, None, *data
    if "accuracy" in metrics:
        baseline = metrics.get("category_baseline", metrics.get("majority_baseline"))
        yield *names, metrics["task"], _estimate(metrics), metrics["chance"], baseline, *data


def _dialogue_row(evaluation: Evaluation) -> Sequence[Cell]:
    keys = "mean_turns", "games_with_a_repeated_question", "questions_about_absent_objects"
    rules = map(evaluation.protocol.get, ("decoding", "max_turns"))
    quality = map(evaluation.metrics["dialogue"].get, keys)
    return evaluation.label, evaluation.folder.name, *rules, *quality


def _paired_rows(evaluations: Sequence[Evaluation]) -> Iterator[Sequence[Cell]]:
    alike: dict[object, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for each in evaluations:
        if each.guessed:
            games = tuple((row["game_id"], row["target_id"]) for row in each.predictions)
            turns = each.protocol["max_turns"] if each.played else None
            hits = np.array([row["guess_id"] == row["target_id"] for row in each.predictions])
            alike[each.protocol["data"], turns, games].append((each.title, hits))
    for group in alike.values():
        for (baseline, its_hits), (title, hits) in combinations(group, 2):
            if len(group) <= _ALL_PAIRS_UP_TO or baseline == group[0][0]:
                yield title, baseline, _estimate(paired_gain(hits, its_hits), "gain"), len(hits)


def _ensemble_row(name: str, metrics: Mapping[str, Any]) -> Sequence[Cell]:
    ensemble = metrics["ensemble"]
    means = ensemble.get("uncertainty", {}).get("all", {})
    fine = ensemble["kappa"], means.get("data_uncertainty"), means.get("model_uncertainty")
    members = ensemble["members_mean"], ensemble["members_std"]
    return name, *members, _estimate(metrics), *(None if x is None else Fine(x) for x in fine)
