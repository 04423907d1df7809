"""Lets a Questioner play some games, and scores them."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.language import dialogue_quality
from guesswhat_jax.api.players import build_policy
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.scoring import Scored, score_guesses
from guesswhat_jax.api.selection import encode
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.games import Played, play
from guesswhat_jax.gameplay.players import OracleAnswerer
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.training.inference import Predictor
from input_pipeline.readers.games import official_layout, parse_turns
from input_pipeline.records import Game, Turn


def evaluate_play(
    run: Run, games: EncodedGames, request: Request, origin: Path
) -> tuple[Scored, dict[str, Any]]:
    """The scores, and the rules that the games were played by."""
    oracle = run.oracle(request.oracle)
    guesser = Run.open(request.guesser) if request.guesser else None
    if guesser and not guesser.guesses:
        raise UsageError(f"{guesser.folder} cannot guess: --guesser takes a guesser or Questioner")

    def predictor(of: Run) -> Predictor:
        return of.predictor(request.batch_size).for_at_most(len(games.games))

    policy, rules = build_policy(run, request, predictor)
    max_turns = run.config.max_turns if request.max_turns is None else request.max_turns
    answerer = OracleAnswerer(predictor(oracle), games.candidates, games.rows, games.targets)
    played = play(policy, games.view(request.seed), answerer, run.model.tokens.stop, max_turns)

    spoken, beliefs = _in_words(games, played, run), played.log_probabilities
    if guesser:  # It may have another vocabulary, so it reads the text as it would a file.
        as_read = [dataclasses.replace(g, turns=parse_turns(official_layout(g))) for g in spoken]
        encoded = encode(as_read, guesser, guesser.regions(request.data), origin)
        beliefs = predict(predictor(guesser), "guess", encoded.guessing())
        rules["guesser"] = guesser.identity
    guesses = np.exp(beliefs).mean(1).argmax(1).tolist()
    finished = [game.ended_by(guess) for game, guess in zip(spoken, guesses, strict=True)]
    metrics, predictions, _ = score_guesses(games.games, beliefs, played.tied)
    metrics |= {"task": "gameplay", "dialogue": dialogue_quality(finished, run.record["labels"])}
    rules = {"max_turns": max_turns, **rules, "oracle": oracle.identity}
    return Scored(metrics, predictions, finished), rules


def _in_words(games: EncodedGames, played: Played, run: Run) -> list[Game]:
    return [
        dataclasses.replace(
            game,
            turns=tuple(
                Turn(run.tokenizer.decode(question), int(answer))
                for question, answer in zip(questions, answers, strict=True)
                if answer != ABSENT
            ),
        )
        for game, questions, answers in zip(
            games.games, played.questions, played.answers, strict=True
        )
    ]
