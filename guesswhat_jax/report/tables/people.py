"""Scores the games that people have played on the play page."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.metrics.intervals import accuracy
from guesswhat_jax.report.tables.table import Estimate, Table
from guesswhat_jax.stages.stage import Stage
from input_pipeline.errors import InputError
from input_pipeline.readers.games import read_games
from input_pipeline.storage import files

_NOTE = (
    "A score is the percentage of games won. Its interval takes games as independent, and so "
    "ignores how people differ."
)


@dataclasses.dataclass(frozen=True, order=True)
class _Seat:
    agent: str
    role: str  # The person's.
    participant: str


def tables_of_people(paths: Sequence[Path], stages: Mapping[str, Stage]) -> list[Table]:
    """Returns the scores by agent and role, and then by participant too. Each game counts once."""
    games = {}
    for path in paths:
        for game, (line, text) in zip(read_games(path), files.read_lines(path), strict=True):
            row = files.parse_json(path, text, line)
            if not (
                isinstance(row.get("agents"), dict)
                and row.get("person") in ("oracle", "questioner")
            ):
                raise InputError(path, "neither a run folder nor games from the play page", line)
            who = str(row.get("participant", "unnamed"))
            games[game.id] = _Seat(_agent(row, stages), row["person"].title(), who), game
    by_agent, by_person = defaultdict(list), defaultdict(list)
    for seat, game in sorted(games.values(), key=lambda each: each[0]):
        by_agent[seat.agent, seat.role].append(game.status)
        by_person[seat.participant, seat.agent, seat.role].append(game.status)
    header = "agent", "person's role", "score", "games", "abandoned"
    return [
        Table("People with each agent", header, _rows(by_agent), _NOTE),
        Table(
            "Each participant",
            ("participant", *header),
            _rows(dict(sorted(by_person.items()))),
            _NOTE,
        ),
    ]


def _agent(row: Mapping, stages: Mapping[str, Stage]) -> str:
    """The agent that the person met: the Questioner with its policy, or else the Oracle."""
    agents, asks = row["agents"], row["person"] == "oracle"
    identity = agents.get("questioner" if asks else "oracle")
    name = next(
        (n for n, stage in stages.items() if stage.run.is_known_as(identity)), str(identity)
    )
    return f"{name}, {agents.get('decoding')}" if asks else name


def _rows(groups: Mapping[Any, list[str]]) -> list[Sequence]:
    return [
        (*key, Estimate.of(accuracy(np.array(s) == "success")), len(s), s.count("incomplete"))
        for key, s in groups.items()
    ]
