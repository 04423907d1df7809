"""Whatever is done to a finished experiment, running it again is refused or right."""

import json
import random
import shutil

import pytest
from helpers import contents, run_command, write_rows

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.commands.main import main
from input_pipeline.readers.games import official_layout, read_games

STAGES = "oracle", "answer_model", "questioner", "spiel"


class Editor:
    """Each edit changes the folder, the settings, or both."""

    def __init__(self, study, scratch, seed):
        self.folder, self.scratch, self.rng = scratch / "edited", scratch, random.Random(seed)
        shutil.copytree(study, self.folder)
        self.games = read_games(study / "games" / "valid.jsonl.gz")
        # A fresh run has the rates of an extended one only if it is given the first length.
        self.settings = {f"{stage}.train.schedule_steps": 8 for stage in STAGES}
        self.settings |= {"answer_model.train.learning_rate": 0.003, "answer_model.train.steps": 8}
        self.settings["stages"] = ",".join(STAGES)

    def command(self, folder):
        flags = [*TINY_EXPERIMENT, *(f"--config.{k}={v}" for k, v in self.settings.items())]
        return ["experiment", "--config", "quickstart", *flags, "--workdir", str(folder)]

    def delete(self, stage):
        shutil.rmtree(self.folder / stage, ignore_errors=True)

    def retrain(self, stage):
        self.delete(stage)
        self.reconfigure(stage)

    def reconfigure(self, stage):
        self.settings[f"{stage}.train.learning_rate"] = self.rng.uniform(0.005, 0.02)

    def extend(self, stage):
        self.settings[f"{stage}.train.steps"] = self.settings.get(f"{stage}.train.steps", 8) + 4

    def change_games(self, stage):
        rows = map(official_layout, self.rng.sample(self.games, 10))
        self.settings["evaluation.games"] = write_rows(self.scratch / "mine.jsonl", rows)

    def evaluate_into(self, stage):
        run, folders = self.folder / "spiel", sorted(self.folder.glob("evaluations/*/*"))
        if run.exists():
            run_command(
                "eval", "--workdir", run, "--split", "valid", "--out", self.rng.choice(folders)
            )

    def swap_checkpoint(self, stage):
        best = [self.folder / name / "checkpoints" / "best" for name in ("oracle", "answer_model")]
        if all(path.exists() for path in best):
            shutil.rmtree(best[0])
            shutil.copytree(best[1], best[0])


EDITS = "retrain", "extend", "delete", "change_games", "evaluate_into"
REFUSED = "reconfigure", "swap_checkpoint"


def outcome(folder):
    logs = [(folder / stage / "metrics.jsonl").read_bytes() for stage in (*STAGES, "control")]
    tables = {path.name: path.read_bytes() for path in folder.glob("report_files/*.csv")}
    return json.loads((folder / "results.json").read_text()), logs, tables


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_rerun_is_refused_and_changes_nothing_or_equals_a_fresh_experiment(study, tmp_path, seed):
    editor, accepted = Editor(study, tmp_path, seed), 0
    first = [EDITS[seed], *editor.rng.sample(EDITS, 2)]
    second = [editor.rng.choice(EDITS), editor.rng.choice(EDITS + REFUSED * 2)]
    for number, edits in enumerate((first, second)):
        for edit in edits:
            getattr(editor, edit)(editor.rng.choice(STAGES))
        before = contents(editor.folder)
        if main(editor.command(editor.folder)):
            assert contents(editor.folder) == before, edits
        else:
            run_command(*editor.command(tmp_path / f"fresh_{number}"))
            assert outcome(editor.folder) == outcome(tmp_path / f"fresh_{number}"), edits
            accepted += 1
    assert accepted
