"""Gradients in bfloat16 beside float32's, at the papers' widths and batch sizes."""

from pathlib import Path

import jax

from benchmarks.accelerator import Results
from benchmarks.corpus import random_corpus, typical_steps
from benchmarks.gradients import gradient_errors
from benchmarks.speed import entries
from guesswhat_jax.api.settings import load_config
from guesswhat_jax.lifecycle.starting import build_learner

_BOUND = 0.03
# Every model compiles twice, so the transformers have few layers.
_VLP = ["init.bert=", "model.layers=3"]
_LXMERT = [f"model.lxmert.{kind}_layers=1" for kind in ("language", "vision", "cross")]
_MODELS = {  # By config: the settings, and those of its tiny form.
    "vlstm_guesser": ([], entries.TINY_LSTM),
    "oracle": (_VLP, entries.TINY_VLP),
    "questioner": (_VLP, entries.TINY_VLP),
    "lxmert_guesser": (["init.lxmert=", *_LXMERT], entries.TINY_LXMERT),
}


def measure(scratch: Path, tiny: bool) -> Results:
    for name, (settings, smaller) in _MODELS.items():
        shrunken = [*smaller, "train.batch_size=64"] * tiny
        config = load_config(name, [*settings, *shrunken, "members=1"])
        stage, games = random_corpus(config, scratch / name)
        learner = build_learner(stage)
        params = learner.initialise([0], {})["params"]
        for step in typical_steps(stage, games, 2 if stage.asks else 1):
            member, batch = jax.tree.map(lambda members: members[0], (params, step.batch))
            plain, alike = gradient_errors(learner.task, member, step._replace(batch=batch))
            worst = max(alike, key=alike.__getitem__)
            figures = {
                "passed": all(error < _BOUND for error in alike.values()),
                "worst_error": max(plain.values()),
                "with_the_same_relus": alike[worst],
                "in": worst,
            }
            yield f"{name}, {step.objective}", figures
