"""The README's first command, whole."""

import time
from pathlib import Path

from benchmarks.accelerator import Results
from benchmarks.accelerator.commands import guesswhat
from benchmarks.shrunken import TINY_EXPERIMENT
from input_pipeline.storage import files


def measure(scratch: Path, tiny: bool) -> Results:
    study, start = scratch / "study", time.monotonic()
    guesswhat("experiment", "--config", "quickstart", *TINY_EXPERIMENT * tiny, "--workdir", study)
    figures = {
        "passed": (study / "report.html").exists(),
        "seconds": time.monotonic() - start,
        "precision": files.read_json(study / "spiel" / "config.json")["train"]["precision"],
    }
    yield "the experiment", figures
    for stage, evaluations in files.read_json(study / "results.json")["scores"].items():
        for title in filter(evaluations.__contains__, ("test", "new_games")):
            scores = evaluations[title]
            baseline = scores.get("majority_baseline", scores["chance"])
            # Eight steps teach a tiny model nothing.
            learnt = {} if tiny else {"passed": scores["interval"][0] > baseline}
            figures = learnt | {"accuracy": scores["accuracy"], "baseline": baseline}
            yield f"{stage}, {title}, on scripted data", figures
