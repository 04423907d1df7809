"""Plays any two players against each other, through text."""

import dataclasses
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from guesswhat_jax.agents.agent import Agent, load
from guesswhat_jax.agents.outside import OutsidePlayer
from guesswhat_jax.api.evaluation import check_out, protocol_of, write_evaluation
from guesswhat_jax.api.request import Request
from guesswhat_jax.errors import UsageError, callers_mistakes
from guesswhat_jax.scoring.evaluation_files import PLAYED
from guesswhat_jax.scoring.guesses import score_played
from guesswhat_jax.scoring.protocol import from_offered
from input_pipeline.dataset import games_checksum
from input_pipeline.errors import RecordError
from input_pipeline.locations import AnyPath, location
from input_pipeline.readers.games import (
    MAX_TURNS,
    parse_game,
    parse_question,
    read_games,
    with_its_photograph,
)
from input_pipeline.records import ANSWERS, Game, Turn

_USUAL_TURNS = 10
_OF_BELIEFS = ("negative_log_likelihood", "calibration", "risk_coverage")


@callers_mistakes()
def play(
    questioner: Any,
    oracle: Any,
    games: AnyPath | Sequence[Mapping[str, Any]],
    max_turns: int | None = None,
    *,
    sample: int | None = None,
    out: AnyPath | None = None,
) -> dict[str, Any]:
    """Plays games from their start, and returns what `eval --play` would, with "played_games".

    A player is an agent, a run folder, or an object of your own. An Oracle has `answer(game,
    question)`. A Questioner has `ask(game)`, and `guess(game)` or `beliefs(game)`, and is never
    shown the target. If your object's `batched` is true, it gets and returns lists.

    `games` is a games file, or a list of dicts like its lines. `max_turns` is by default the
    agent's own, or else 10. With `out`, the files of an evaluation are written there.
    """
    from_file = isinstance(games, str | PathLike)
    request = Request(
        play=True, games=games if from_file else None, max_turns=max_turns, sample=sample
    )
    origin = request.games or Path("the games")
    offered = read_games(origin) if from_file else _listed(games)
    chosen, protocol = from_offered(offered, origin, request)
    protocol = {"games": origin.name, "data": games_checksum(offered)[:16]} | protocol
    if out is not None:
        check_out(location(out), request)

    asker = _player(questioner, chosen, origin, ("ask",), ("guess", "beliefs"))
    answerer = _player(oracle, chosen, origin, ("answer",))
    turns = _turn_limit(asker, request)
    hidden = _dialogues(asker, answerer, chosen, turns)
    spoken = [dataclasses.replace(g, turns=h.turns) for g, h in zip(chosen, hidden, strict=True)]
    labels = asker.stage.run.record["labels"] if isinstance(asker, Agent) else ()
    scored = score_played(chosen, spoken, asker.log_beliefs(hidden), labels)

    answered_by = answerer.oracle.run.identity if isinstance(answerer, Agent) else answerer.name
    protocol |= {"max_turns": turns, "oracle": answered_by}
    if isinstance(asker, Agent):
        protocol |= asker.rules | protocol_of(asker.stage, scored, asker.request)
    else:
        protocol |= {"decoding": None, "regions": None, "run": asker.name, "seed": None}
        for key in () if asker.has_beliefs else _OF_BELIEFS:
            del scored.metrics[key]
    metrics = scored.metrics | {"protocol": protocol}
    if out is not None:
        write_evaluation(location(out), metrics, scored, request)
    return metrics | {"played_games": scored.files[PLAYED]}


def _listed(records: Any) -> list[Game]:
    """Such games need no id or status. Any dialogues that they have are not played on."""
    if not isinstance(records, list | tuple) or not all(isinstance(r, Mapping) for r in records):
        raise UsageError("games must be a file, or a list of dicts like its lines")
    games = {}
    for number, record in enumerate(records):
        try:
            ids = {} if "dialogue_id" in record else {"id": number}
            game = parse_game({**ids, "status": "incomplete", **record}, {})
            game = dataclasses.replace(game, scene=with_its_photograph(game.scene, record))
        except RecordError as error:
            raise UsageError(f"game {number}: {error}") from None
        if game.id in games:
            raise UsageError(f"game {number}: an earlier game has the id {game.id} too")
        games[game.id] = game
    return list(games.values())


def _player(given: Any, games: Sequence[Game], origin: Path, *methods: tuple[str, ...]) -> Any:
    player = load(given) if isinstance(given, str | PathLike) else given
    if type(player) is not Agent:  # A subclass may have changed what its methods take.
        return OutsidePlayer(player, *methods)
    ((move,), *_), stage = methods, player.stage
    if not (stage.asks or (move == "answer" and stage.answers)):
        raise UsageError(f"the {stage.config.task} in {stage.folder} cannot {move}")
    bound = player.on_scenes([game.scene for game in games], origin)
    bound.may_repeat = True  # As in `eval --play`, so that their scores compare.
    return bound


def _turn_limit(asker: Any, request: Request) -> int:
    if isinstance(asker, Agent):
        if request.max_turns is not None:
            asker.max_turns = asker.stage.turn_limit(request)
        return asker.max_turns
    if (request.max_turns or 0) > MAX_TURNS:
        raise UsageError(f"max_turns must be at most {MAX_TURNS}")
    return _USUAL_TURNS if request.max_turns is None else request.max_turns


def _dialogues(asker: Any, answerer: Any, games: Sequence[Game], turns: int) -> list[Game]:
    """Returns them as the Questioner sees them: with the first object in the target's place."""
    hidden, going = [Game(game.id, game.scene, 0) for game in games], list(range(len(games)))
    for _ in range(turns):
        said = zip(going, asker.ask([hidden[number] for number in going]), strict=True)
        asked = {n: parse_question({"question": text}) for n, text in said if text is not None}
        if not (going := list(asked)):
            break
        known = [dataclasses.replace(hidden[n], target=games[n].target) for n in going]
        for n, answer in zip(going, answerer.answer(known, list(asked.values())), strict=True):
            turn = Turn(asked[n], ANSWERS.index(answer))
            hidden[n] = dataclasses.replace(hidden[n], turns=(*hidden[n].turns, turn))
    return hidden
