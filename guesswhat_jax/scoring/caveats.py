"""What must be said beside a score, in the same words wherever it is shown."""

from collections.abc import Iterator, Mapping
from typing import Any

KEPT_ROUND_0 = "SPIEL kept round 0, which is the supervised model without any self-play"


def marked(name: str, spiel_round: int | None) -> str:
    """Returns a run's name, with a mark if its weights are SPIEL's round 0."""
    return f"{name} (round 0: supervised)" if spiel_round == 0 else name


def overlap_with_training(protocol: Mapping[str, Any]) -> Iterator[str]:
    """Yields a sentence if scored images were trained on, unless those were asked for."""
    if not (seen := protocol.get("seen_in_training")):
        if "seen_in_training" in protocol:
            yield "which of these images were trained on is unknown without the run's --data"
    elif protocol["targets"] == "new objects":
        yield f"training or self-play had used {seen['targets']} of the {seen['of_games']} targets"
    elif seen["images"] and protocol.get("split") != "train":
        yield (
            f"{seen['images']} of the {seen['of_images']} images were trained on, "
            f"with {seen['games']} of the {seen['of_games']} games"
        )
