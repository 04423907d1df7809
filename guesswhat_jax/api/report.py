"""Writes the report on some runs."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from guesswhat_jax.api.evaluation import evaluate
from guesswhat_jax.api.request import Request
from guesswhat_jax.errors import UsageError
from guesswhat_jax.report.contents import assemble_report
from guesswhat_jax.report.document import folder_beside, report_outputs
from guesswhat_jax.report.results import Results
from guesswhat_jax.report.sources import Evaluation, Study, open_runs, stored_evaluations
from guesswhat_jax.runs.run import ORACLE
from guesswhat_jax.stages.stage import Stage


def write_report(
    runs: Sequence[Path], out: Path, evaluations: Sequence[Path] = (), images: Path | None = None
) -> dict[str, str]:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise UsageError(f"--out {out} must be a file whose name ends in .html")
    if images and not images.is_dir():
        raise UsageError(f"--images {images} is not a folder")
    report_outputs(out).require_free([out.name])
    stages = open_runs(runs)
    with tempfile.TemporaryDirectory() as scratch:
        found = [
            Evaluation(name, stages[name], folder)
            for number, (name, stored) in enumerate(stored_evaluations(stages, evaluations).items())
            for folder in stored or _evaluate(stages[name], Path(scratch, str(number)))
        ]
        assemble_report(Results(stages, found, Study.of(stages)), images).write(out)
    return {"report": str(out), "tables_and_plots": str(out.with_name(folder_beside(out)))}


def _evaluate(stage: Stage, out: Path) -> Iterator[Path]:
    requests = {"test": Request()} if stage.config.evaluations else {}
    if requests and (stage.folder / ORACLE).exists():
        requests["new_games"] = Request(play=True)
    for title, request in requests.items():
        evaluate(stage.folder, out / title, request)
        yield out / title
