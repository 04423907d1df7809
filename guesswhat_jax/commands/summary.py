"""Results as text for the terminal."""

from collections.abc import Iterator
from typing import Any

from guesswhat_jax.api.caveats import KEPT_ROUND_0, marked, overlap_with_training
from guesswhat_jax.api.paper_tables import as_markdown

_TITLES = {
    "test": "test dialogues",
    "held_out_phrasings": "held-out phrasings",
    "new_games": "play, new games",
    "new_objects": "play, new objects",
    "short_greedy": "short play, greedy",
    "short_information_gain": "short play, information gain",
}
_HEADER = (
    "stage",
    "scored on",
    "accuracy",
    "95% interval",
    "chance",
    "baseline",
    "count",
    "perplexity",
)
_ENSEMBLE_HEADER = ("members", "ensemble", "kappa", "data uncertainty", "model uncertainty")


def headlines(metrics: dict[str, Any]) -> dict[str, Any]:
    """Without the long breakdowns, which are in the file."""
    long = ("by_", "calibration", "risk_coverage")
    return {
        key: headlines(value) if isinstance(value, dict) else value
        for key, value in metrics.items()
        if not str(key).startswith(long)
    }


def describe(results: dict[str, Any]) -> str:
    rows = [_HEADER] + [
        _row(stage, title, metrics)
        for stage, evaluations in results["scores"].items()
        for title, metrics in evaluations.items()
        if metrics["task"] != "probe"
    ]
    lines = [f"Dialogues: {results['dialogues']}. Regions: {results['regions']}.", ""]
    lines += _aligned(rows, text_columns=2)
    lines += [
        "",
        "Baseline: the commonest answer, or a guesser told only the target's category.",
    ]
    lines += _caveats(results["scores"])
    for gain in results["gameplay_gains"]:
        lines.append(f"Gain of {gain['stage']} over {gain['over']} on new games: {_points(gain)}.")
    for stage, gain in results["policy_gains"].items():
        lines.append(f"Gain of information gain over greedy, for {stage}: {_points(gain)}.")
    for stage, evaluations in results["scores"].items():
        for name, score in evaluations.get("test", {}).get("sets", {}).items():
            lines.append(f"{stage}: F1 {score['f1']:.1f} on {name}.")
    if "paper_tables" in results:
        lines += ["", *as_markdown(results["paper_tables"], results["differences_from_the_paper"])]
    for title, stages in results["tables"].items():
        rows = [_ensemble_row(stage, results["scores"][stage]["test"]) for stage in stages]
        lines += ["", *_aligned([(title, *_ENSEMBLE_HEADER), *rows], text_columns=1)]
    if results["sample_game"]:
        lines += ["", *_game(results["sample_game"])]
    return "\n".join(lines)


def _caveats(scores: dict[str, Any]) -> Iterator[str]:
    for stage, evaluations in scores.items():
        if any(each["protocol"].get("spiel_round") == 0 for each in evaluations.values()):
            yield f"{stage}: {KEPT_ROUND_0}."
        for title, metrics in evaluations.items():
            for said in overlap_with_training(metrics["protocol"]):
                yield f"{stage}, {_scored_on(title, metrics)}: {said}."


def _scored_on(title: str, metrics: dict[str, Any]) -> str:
    if metrics["task"] == "vqa":
        return "test questions"
    return _TITLES.get(title) or metrics["protocol"]["games"]


def _points(gain: dict[str, Any]) -> str:
    low, high = gain["interval"]
    return f"{gain['gain']:+.1f} points (paired 95% interval {low:+.1f} to {high:+.1f})"


def _aligned(rows: list[tuple[str, ...]], text_columns: int) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            f"{cell:{'<' if i < text_columns else '>'}{widths[i]}}" for i, cell in enumerate(row)
        ]
        yield "  ".join(cells).rstrip()


def _ensemble_row(stage: str, metrics: dict[str, Any]) -> tuple[str, ...]:
    ensemble = metrics["ensemble"]
    mean = ensemble.get("uncertainty", {}).get("all")
    return (
        stage,
        f"{ensemble['members_mean']:.1f} +- {ensemble['members_std']:.1f}",
        f"{metrics['accuracy']:.1f}",
        "" if ensemble["kappa"] is None else f"{ensemble['kappa']:.2f}",
        *(f"{mean[f'{kind}_uncertainty']:.3f}" if mean else "" for kind in ("data", "model")),
    )


def _row(stage: str, title: str, metrics: dict[str, Any]) -> tuple[str, ...]:
    return (
        marked(stage, metrics["protocol"].get("spiel_round")),
        _scored_on(title, metrics),
        f"{metrics['accuracy']:.1f}",
        "{:.1f} to {:.1f}".format(*metrics["interval"]),
        f"{metrics['chance']:.1f}",
        f"{metrics.get('category_baseline') or metrics['majority_baseline']:.1f}",
        str(metrics["count"]),
        f"{metrics['generator']['perplexity']:.2f}" if metrics.get("generator") else "",
    )


def _game(game: dict[str, Any]) -> Iterator[str]:
    yield f"A game that the agents played, on image {game['image']['id']}:"
    for candidate in game["objects"]:
        x, y, width, height = candidate["bbox"]
        marks = [
            name
            for name, key in (("target", "object_id"), ("guess", "guess_object_id"))
            if game[key] == candidate["id"]
        ]
        place = (
            f"{_printable(candidate['category'])} at ({x + width / 2:.0f}, {y + height / 2:.0f})"
        )
        yield f"  {place}" + (f"  <- {', '.join(marks)}" if marks else "")
    yield ""
    for turn in game["qas"]:
        yield f"  {_printable(turn['question'])}  {turn['answer']}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
