"""Every command on a machine that has only JAX, beside the same on one with TensorFlow."""

import json
import os
import subprocess
import sys
import urllib.request

import pytest
from helpers import ROOT, needs

from benchmarks.faults import outcome
from benchmarks.shrunken import TINY_EXPERIMENT

COMMAND = [sys.executable, "-m", "guesswhat_jax"]
ONLY_JAX = os.environ | {"PYTHONPATH": str(ROOT / "tests" / "machines" / "only_jax")}


def test_evaluating_a_split_never_imports_tensorflow(study, tmp_path):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "eval", "--out", tmp_path]
    done = subprocess.run(
        [*command, "--workdir", study / "oracle"], cwd=ROOT, capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert json.loads(done.stdout)["count"]
    assert "oracle, evaluating on the test split" in done.stderr
    assert "jax" in imported and not imported & {"tensorflow", "tensorflow_datasets"}


@pytest.mark.slow
def test_an_experiment_has_the_same_bits_and_can_be_played_with(study, tmp_path):
    needs("tensorflow")
    assert subprocess.run([sys.executable, "-c", "import tensorflow"], env=ONLY_JAX).returncode
    experiment = ["experiment", "--config", "quickstart", *TINY_EXPERIMENT, "--workdir", "study"]
    subprocess.run([*COMMAND, *experiment], cwd=tmp_path, env=ONLY_JAX, check=True)
    assert outcome(tmp_path / "study") == outcome(study)

    serve = [*COMMAND, "serve", "--workdir", "study/spiel", "--policy", "greedy", "--port", "0"]
    with subprocess.Popen(
        serve, cwd=tmp_path, env=ONLY_JAX, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            words = (word for line in server.stderr for word in line.split())
            address = next(word for word in words if word.startswith("http://127.0.0.1:"))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<html" in direct.open(address.rstrip(",")).read()
        finally:
            server.kill()
