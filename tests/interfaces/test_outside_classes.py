"""The examples, used from a project of one's own with the installed wheel."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, command_error, read_rows, run_command

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax import load_config


@pytest.fixture
def mylab(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield
    for name in [name for name in sys.modules if name.startswith("mylab")]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def project(study, tmp_path_factory):
    """Its folder, and a function that runs a line of shell there."""
    site, folder = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("project")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", site, ROOT], check=True)
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    shutil.copytree(study, folder / "runs" / "quickstart")
    (folder / "configs").mkdir()
    (folder / "configs" / "__init__.py").touch()
    (folder / "configs" / "sizes.py").write_text("WIDTH = 24\n")
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": f"{site}/bin:{os.environ['PATH']}"}

    def run(line, status=0):
        words = [sys.executable if word == "python" else word for word in shlex.split(line)]
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    assert run("python -c 'import guesswhat_jax as g; print(g.__file__)'").startswith(str(site))
    return folder, run


@pytest.mark.slow
def test_the_manuals_commands_train_play_evaluate_resume_and_report(project):
    folder, run = project
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    for line in (
        line for line in lines if line.startswith("guesswhat") and "experiment" not in line
    ):
        if not line.startswith("guesswhat train"):
            run(line)
            continue
        line += " --config.train.patience=0 --config.train.validate_every=100"
        log, _ = folder / line.split("--workdir")[1].split()[0] / "metrics.jsonl", run(line)
        before, _ = read_rows(log), run(f"{line} --config.train.steps=210")
        assert read_rows(log)[: len(before)] == before and read_rows(log)[-1]["step"] == 210

    config = json.loads((folder / "runs/bag/config.json").read_text())
    assert (config["model"]["encoder"], config["model"]["bag_width"]) == ("mylab.BagEncoder", 32)
    played = json.loads((folder / "scores/curious/metrics.json").read_text())
    assert played["protocol"]["decoding"] == "mylab.Curious"
    assert played["protocol"]["policy_settings"] == {"tries": 8}
    assert played["dialogue"]["games_with_a_repeated_question"] == 0
    rows = csv.DictReader((folder / "mylab_files/scores.csv").read_text().splitlines())
    scores = {(row["run"].split()[0], row["evaluation"]): row for row in rows}
    assert scores.keys() >= {("bag", "bag"), ("naming", "naming"), ("spiel", "curious")}
    naming = json.loads((folder / "scores/naming/metrics.json").read_text())
    assert float(scores["naming", "naming"]["score"]) == naming["accuracy"]
    assert "curious" in (folder / "mylab_files/dialogues.csv").read_text()
    log = read_rows(folder / "runs/naming/metrics.jsonl")
    first, *_, last = (row["name_loss"] for row in log if row["phase"] == "train")
    assert last < 0.8 * first


@pytest.mark.slow
def test_an_experiment_takes_all_three_and_evaluates_again_when_their_code_changes(project):
    folder, run = project
    kept = ("images.", "oracle.", "questioner.", "ensemble.")
    flags = [flag for flag in TINY_EXPERIMENT if flag.removeprefix("--config.").startswith(kept)]
    shared = [flag for flag in flags if "ensemble." in flag and "encoder" not in flag]
    flags += [flag.replace("ensemble.", "bag.") for flag in shared]
    line = f"guesswhat experiment --config study.py --workdir runs/study {' '.join(flags)}"
    printed = run(line)
    assert re.search(r"bag: test +ensemble: test", printed) and re.search(
        "questioner +curious", printed
    )
    (gain,) = json.loads((folder / "runs/study/results.json").read_text())["test_gains"]
    assert (gain["stage"], gain["over"]) == ("bag", "ensemble")

    with (folder / "mylab/curious.py").open("a") as file:
        file.write("# Changed.\n")
    again = run(line)
    assert (again.count(", playing on"), again.count(", evaluating on")) == (1, 0)


@pytest.mark.slow
def test_a_project_may_have_its_own_configs_package(project):
    folder, run = project
    program = "import configs.sizes, guesswhat_jax as g; g.load('runs/quickstart/spiel'); "
    program += "print(configs.sizes.WIDTH, g.load_config('spiel_pod').vqa.train.batch_size)"
    assert "24 1024" in run(f'python -c "{program}"')
    (folder / "configs" / "mine.py").write_text(
        "from configs import oracle, sizes\n"
        "def get_config():\n"
        "    config = oracle.get_config()\n"
        "    config.model.width = sizes.WIDTH\n"
        "    return config\n"
    )
    assert '"width": 24' in run("guesswhat configs configs/mine.py")
    (folder / "input_pipeline.py").write_text("raise SystemExit('it was imported')")
    assert '"width": 24' in run("guesswhat configs configs/mine.py")
    (folder / "input_pipeline.py").unlink()


@pytest.mark.parametrize(("stage", "key"), [("oracle", "task"), ("ensemble", "encoder")])
def test_a_stored_run_imports_nothing_without_consent(study, tmp_path, monkeypatch, stage, key):
    (tmp_path / "theirs.py").write_text("open('imported', 'w').close()\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run = shutil.copytree(study / stage, tmp_path / "run")
    text = (run / "config.json").read_text()
    (run / "config.json").write_text(re.sub(f'"{key}": "\\w+"', f'"{key}": "theirs.Class"', text))
    train = ["train", "--config", "questioner", f"--config.data={study / 'data'}"]
    for command in (
        ["eval", "--workdir", run, "--out", "out"],
        ["eval", "--workdir", study / "spiel", "--play", "--guesser", run, "--out", "out"],
        ["report", run, "--out", "report.html"],
        ["serve", "--workdir", run],
        [*train, f"--config.init.run={run}", "--workdir", "new"],
        [*train, "--workdir", run],
    ):
        assert "add --trust theirs" in command_error(*command)
    assert not (tmp_path / "imported").exists()
    error = command_error("eval", "--workdir", run, "--out", "out", "--trust", "theirs")
    assert "theirs has no class Class" in error and (tmp_path / "imported").exists()
    del sys.modules["theirs"]


def test_a_class_brings_its_keys_in_any_order_and_to_the_stages_that_follow(mylab):
    overrides = ["vlstm.model.bag_width=7", "vlstm.model.encoder=mylab.BagEncoder"]
    config = load_config("ensembles_paper", overrides)
    assert config.vlstm_fixed_encoder.model.bag_width == 7
    assert "bag_width" not in config.lxmert_category_spatial.model
    with pytest.raises(ValueError, match=r"unknown config key 'model\.bag_width'"):
        load_config("vlstm_guesser", ["model.bag_width=7"])


def test_a_dry_run_gathers_an_outside_stages_own_batches(mylab):
    flags = ["--config.model.size=tiny", "--config.head_width=5", "--dry_run", "--devices", 2]
    report = run_command("train", "--config", "mylab.NamingStage", *flags)
    assert report["work_per_device"]["name"]["typical_length"] == 9 + 5 * (6 + 1) + 3


@pytest.mark.parametrize(
    ("flag", "cause"), [("tries=0", "must be above 0"), ("trys=2", "no setting")]
)
def test_a_policys_settings_are_checked(study, tmp_path, mylab, flag, cause):
    play = ["--play", "--policy", "mylab.Curious", f"--policy.{flag}", "--out", tmp_path]
    assert cause in command_error("eval", "--workdir", study / "spiel", *play)
