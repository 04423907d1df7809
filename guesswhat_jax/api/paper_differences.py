"""How the runs behind one of the SPIEL paper's tables differ from the paper's own."""

from collections.abc import Iterator, Mapping

from configs._stage import MODEL_SIZES
from guesswhat_jax.api.paper_tables import stages_behind
from guesswhat_jax.api.runs import VLP_WEIGHTS, Run


def differences(title: str, runs: Mapping[str, Run]) -> list[str]:
    """A sentence for each. `runs` are by stage."""
    behind = (runs[stage] for stage in stages_behind(title) if stage in runs)
    vlp_runs = (run for run in behind if run.config.task != "guesser")
    return list(dict.fromkeys(sentence for run in vlp_runs for sentence in _of_run(run)))


def _of_run(run: Run) -> Iterator[str]:
    config, stores = run.config, run.record["stores"]
    if run.starting_weights != VLP_WEIGHTS:
        yield f"Training started from {run.starting_weights}, not from {VLP_WEIGHTS}."
    if any(config.model[key] != MODEL_SIZES["base"][key] for key in ("width", "layers")):
        size = f"{config.model.width} and its depth {config.model.layers}"
        yield f"The model's width is {size}, not BERT-base's."
    # Which detector made some files cannot be told from them, so the source is always named.
    yield f"The regions are {run.record['regions']}. The paper's are a Faster R-CNN's."
    if stores == ["detections"] and config.task != "vqa":
        yield "Each gold box borrows a detection's features, where the paper extracts its own."
    if run.asks and config.train.generator_loss != "random_masking":
        yield "The generator's loss is at every position, not at randomly masked ones."
