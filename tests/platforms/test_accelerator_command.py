"""`python -m benchmarks.accelerator`, at tiny size on CPUs."""

import json

import pytest
from helpers import ROOT, needs, read_rows, write_rows

from benchmarks.accelerator.__main__ import main
from benchmarks.accelerator.parts import PARTS
from benchmarks.accelerator.scores import compared

# Stands in for the process of each part.
MISBEHAVING = """#!/bin/bash
case $3 in
    precision) echo '["first", {"passed": true}]'; kill -KILL $$ ;;
    scores) echo '["first", {"passed": true}]'; sleep 600 ;;
    resume) echo '["first", {"passed": false}]' ;;
    quickstart) grep -q unfinished "$RESULTS" && echo '["first", {"passed": true}]' ;;
esac
"""


def test_a_part_that_crashes_hangs_or_fails_stops_no_other_and_keeps_its_results(
    tmp_path, monkeypatch
):
    (tmp_path / "python").write_text(MISBEHAVING)
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    monkeypatch.setenv("RESULTS", str(tmp_path / "accelerator.json"))
    flags = ["--out", str(tmp_path), "--minutes", "0.03", "--only"]
    assert main([*flags, "precision", "scores", "resume"])
    assert not main([*flags, "quickstart"])
    parts = json.loads((tmp_path / "accelerator.json").read_text())
    assert {name: (part["status"], part.get("error")) for name, part in parts.items()} == {
        "precision": ("failed", "it ended with status -9"),
        "scores": ("failed", "it ran out of time"),
        "resume": ("failed", None),
        "quickstart": ("passed", None),
    }
    assert (tmp_path / "accelerator.md").read_text().count("- first: passed") == 4


def test_scores_that_differ_as_tf32_would_make_them_fail(study, tmp_path):
    here = study / "evaluations" / "questioner" / "test"
    (tmp_path / "metrics.json").write_bytes((here / "metrics.json").read_bytes())
    for shift, passes in ((1e-6, True), (1e-3, False)):
        rows = read_rows(here / "predictions.jsonl")
        rows[3]["probabilities"][0] += shift
        write_rows(tmp_path / "predictions.jsonl", rows)
        assert compared(here, tmp_path)["passed"] == passes


@pytest.mark.slow
@pytest.mark.parametrize("name", PARTS)
def test_each_part_passes_without_tensorflow(name, tmp_path, monkeypatch):
    if PARTS[name][0] == "speed" and name != "feeding":
        needs("torch")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "machines" / "only_jax"))
    failed = main(["--out", str(tmp_path), "--only", name, "--tiny"])
    page = (tmp_path / "accelerator.md").read_text()
    assert not failed and f"## {name}: passed, at tiny size\n\nOn cpu" in page, page
    assert json.loads((tmp_path / "accelerator.json").read_text())[name]["results"]
