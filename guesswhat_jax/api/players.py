"""The policy that a request names, built from a Questioner's run."""

from collections.abc import Callable
from typing import Any

from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import Policy
from guesswhat_jax.gameplay.information_gain import InformationGain
from guesswhat_jax.gameplay.players import PaperPolicy
from guesswhat_jax.training.inference import Predictor


def build_policy(
    run: Run, request: Request, predictor: Callable[[Run], Predictor]
) -> tuple[Policy, dict[str, Any]]:
    """With what the protocol must say of it."""
    name = request.policy or "greedy"
    rules: dict[str, Any] = {"decoding": name} | (
        {"top_p": request.top_p} if name != "greedy" else {}
    )
    if name != "information_gain":
        return PaperPolicy(predictor(run), Decoding(name, request.top_p)), rules
    answer_model = run.answer_model(request.answer_model, request.oracle)
    drafter = PaperPolicy(
        predictor(run), Decoding("nucleus", request.top_p, request.drafts, may_stop=False)
    )
    policy = InformationGain(
        drafter, predictor(answer_model), request.confidence, run.model.tokens.stop
    )
    return policy, rules | {
        "drafts": request.drafts,
        "confidence": request.confidence,
        "answer_model": answer_model.identity,
    }
