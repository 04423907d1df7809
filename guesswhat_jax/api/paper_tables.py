"""The SPIEL paper's four tables, from an experiment's scores."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from guesswhat_jax.api.caveats import marked
from guesswhat_jax.metrics.attributes import grolla

Row = dict[str, Any]
_Shown = Callable[[Mapping[str, Any], str], Any]


class _Stages(NamedTuple):
    questioner: str
    probe: str
    vqa: str


_SYSTEMS = {
    "VLP+CC": _Stages("", "", "vqa_pretrained"),
    "VLP-SL": _Stages("questioner", "probe_questioner", "vqa_questioner"),
    "SPIEL-gs": _Stages("spiel", "probe", "vqa"),
    "SPIEL-gm": _Stages("spiel_gm", "probe_spiel_gm", "vqa_spiel_gm"),
}
_TITLES = {
    "Table 1: CompGuessWhat?!": ("questioner", "probe"),
    "Table 2: TDIUC, chosen types": ("questioner", "vqa"),
    "Table 3: the guesser on given dialogues": ("questioner",),
    "Table 4: TDIUC": ("questioner", "vqa"),
}
_GROLLA_COLUMNS = ("gameplay", "A", "SO", "AS", "L", "ND", "OD", "GroLLA")
_VQA_COLUMNS = ("positional_reasoning", "counting", "object_presence", "utility_affordance",
                "attribute", "color", "object_recognition", "scene_recognition", "absurd",
                "sentiment_understanding", "activity_recognition", "sport_recognition",
                "accuracy", "a_mpt", "h_mpt")  # fmt: skip
_TABLE_2_COLUMNS = (*_VQA_COLUMNS[:7], "a_mpt", "h_mpt")

PUBLISHED_GROLLA = {
    "VLP-SL": (59.5, 59.2, 48.2, 59.7, 49.3, 49.0, 45.0, 53.5),
    "SPIEL-gs": (64.1, 61.3, 49.6, 61.6, 51.1, 54.9, 51.9, 57.8),
    "SPIEL-gm": (64.6, 60.8, 48.3, 59.5, 51.0, 55.3, 52.9, 57.9),
}
PUBLISHED_GUESSER = {"VLP-SL": (69.3,), "SPIEL-gs": (71.8,), "SPIEL-gm": (71.7,)}
PUBLISHED_VQA = {
    "VLP+CC": (36.93, 55.28, 94.65, 30.99, 55.42, 67.33, 85.76, 92.98, 98.34, 62.62, 51.34, 94.11,
               85.60, 68.81, 60.14),
    "VLP-SL": (39.04, 57.61, 94.79, 42.11, 54.29, 69.01, 86.07, 93.39, 97.54, 65.77, 52.39, 94.34,
               85.98, 70.53, 63.95),
    "SPIEL-gs": (40.94, 57.53, 94.76, 36.26, 56.87, 69.20, 86.33, 93.97, 97.48, 62.30, 54.44, 94.62,
                 86.10, 70.39, 63.34),
    "SPIEL-gm": (40.60, 57.01, 94.77, 39.18, 56.97, 69.42, 86.21, 93.72, 97.19, 66.09, 55.29, 94.18,
                 86.00, 70.89, 64.31),
}  # fmt: skip

# Data counts as official when its test sets have exactly the official sizes.
_GUESSWHAT = {"games": 23_785, "images": 9_899}
_COMPGUESSWHAT = {"compguesswhat": 9_621, "near_domain": 13_836, "out_of_domain": 13_300}
_TDIUC = 538_868


def paper_tables(
    scores: Mapping[str, Any],
    test_split: Mapping[str, Any],
    spiel_rounds: Mapping[str, int | None],
    shown: _Shown = operator.getitem,
) -> dict[str, dict[str, Row]]:
    """Rows by system, under each title. A table or a cell that lacks its data is left empty.

    `spiel_rounds` is by stage, and `shown` makes the cell of a score that has an interval.
    """

    def cell(score: Mapping[str, Any] | None, key: str = "accuracy") -> Any:
        return shown(score, key) if score else None

    def found(*path: str) -> Any:
        value: Any = scores
        for key in path:
            value = value.get(key) if value else None
        return value

    evaluation, guessers, answering = dict[str, Row](), dict[str, Row](), dict[str, Row]()
    for system, stages in _SYSTEMS.items():
        played = [found(stages.questioner, title) for title in _COMPGUESSWHAT]
        probed = [found(stages.probe, "test", "sets", name) for name in _GROLLA_COLUMNS[1:5]]
        total = None
        if all(played + probed):
            gameplay, *zero_shot = (score["accuracy"] for score in played)
            total = grolla(gameplay, [score["f1"] for score in probed], zero_shot)
        cells = [cell(played[0]), *(cell(score, "f1") for score in probed), *map(cell, played[1:])]
        evaluation[system] = dict(zip(_GROLLA_COLUMNS, [*cells, total], strict=True))
        guessers[system] = {"accuracy": cell(found(stages.questioner, "test"))}
        vqa = found(stages.vqa, "test") or {}
        by_type = {kind: cell(score) for kind, score in vqa.get("types", {}).items()}
        row = vqa | by_type | {"accuracy": cell(vqa)}
        answering[system] = {column: row.get(column) for column in _VQA_COLUMNS}

    if all(test_split[key] == count for key, count in _GUESSWHAT.items()):
        guessers = _beside(guessers, ["accuracy"], PUBLISHED_GUESSER)
        if all(found("questioner", title, "count") == n for title, n in _COMPGUESSWHAT.items()):
            evaluation = _beside(evaluation, _GROLLA_COLUMNS, PUBLISHED_GROLLA)
        if found("vqa", "test", "count") == _TDIUC:
            answering = _beside(answering, _VQA_COLUMNS, PUBLISHED_VQA)
    chosen = {s: {c: row[c] for c in _TABLE_2_COLUMNS} for s, row in answering.items()}

    def named(system: str) -> str:
        kept = [spiel_rounds.get(stage) for stage in _SYSTEMS.get(system, ())]
        return marked(system, 0 if 0 in kept else None)

    return {
        title: {named(system): row for system, row in rows.items() if _has_any(row)}
        for title, rows in zip(_TITLES, (evaluation, chosen, guessers, answering), strict=True)
    }


def stages_behind(title: str) -> Iterator[str]:
    """Those whose training a table's scores depend on."""
    for stages in _SYSTEMS.values():
        yield from (getattr(stages, part) for part in _TITLES[title])
    if "probe" in _TITLES[title]:  # Only this table has gameplay.
        yield "oracle"


def as_markdown(
    tables: Mapping[str, Mapping[str, Row]], differences: Mapping[str, Sequence[str]]
) -> list[str]:
    lines = []
    for title, rows in tables.items():
        lines += [f"## {title}", ""]
        if not rows:
            lines += ["Its data was not given.", ""]
            continue
        columns = list(next(iter(rows.values())))
        lines += [f"| | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        for system, row in rows.items():
            cells = ["" if value is None else f"{value:.1f}" for value in row.values()]
            lines.append(f"| {system} | {' | '.join(cells)} |")
        if differences[title]:
            lines += ["", "Unlike in the paper:", "", *(f"- {each}" for each in differences[title])]
        lines.append("")
    return lines


def _beside(
    ours: Mapping[str, Row], columns: Sequence[str], published: Mapping[str, Sequence[float]]
) -> dict[str, Row]:
    rows = {}
    for system, figures in published.items():
        rows[system] = ours[system]
        rows[f"{system}, published"] = dict(zip(columns, figures, strict=True))
    return rows


def _has_any(row: Row) -> bool:
    return any(value is not None for value in row.values())
