"""Configs are changed, listed and printed as users of ml_collections expect."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command_error, run_command

from guesswhat_jax import load_config
from guesswhat_jax.settings.stage import checked_copy


def printed(*flags):
    return run_command("configs", *flags)


def test_a_value_may_follow_its_flag_and_a_switch_needs_none():
    flags = ["--config.train.batch_size", 8, "--config.mesh.fsdp", "--config.train.steps=5"]
    config = printed("probe", *flags, "--config.train.steps", "None", "--config.seed", 3)
    assert (config["train"]["batch_size"], config["train"]["steps"], config["seed"]) == (8, None, 3)
    assert config["mesh"]["fsdp"] is True
    assert printed("scenes_small", "--noconfig.control")["control"] is False
    assert "data needs a value" in command_error("configs", "oracle", "--config.data")


@pytest.mark.parametrize("text", ["('a b','c,d')", '["a b", "c,d"]', " 'a b', 'c,d'"])
def test_a_tuple_may_be_written_as_python_does(text):
    assert load_config("vqa", [f"scenes={text}"]).scenes == ("a b", "c,d")


@pytest.mark.parametrize(
    ("text", "expected"), [("a,b", ("a", "b")), ("a, b", ("a", "b")), ("('a')", ("a",)), ("()", ())]
)
def test_or_with_commas_alone(text, expected):
    assert load_config("vqa", [f"scenes={text}"]).scenes == expected


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["scenes=(a,b)"], "scenes takes a value of type tuple"),
        (["train.steps"], "KEY=VALUE"),
        ([3], "KEY=VALUE"),
        ({"train.steps": 1.5}, "takes a value of type int"),
        (["train.batch_size=None"], "cannot be unset"),
        ({"tdiuc": 3}, "takes a value of type str"),
        ({"scenes": (3,)}, "3 is not a path"),
        (["task=vqaa"], "must be one of oracle"),
        (["task=no_such_package.Stage"], "cannot import no_such_package"),
        (["task=json.JSONDecoder"], "must be a subclass of"),
        (["task=json.Stage"], "json has no class Stage"),
    ],
)
def test_a_mistake_is_a_value_error(overrides, cause):
    with pytest.raises(ValueError, match=cause):
        checked_copy(load_config("vqa", overrides))


def test_paths_may_be_objects_and_may_start_from_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.py").write_text(
        "from configs import vqa\n"
        "def get_config(size):\n"
        "    config = vqa.get_config()\n"
        "    config.model.size = size\n"
        "    return config\n"
    )
    config = load_config("~/mine.py:tiny", {"tdiuc": "~/questions", "scenes": [Path("~/a.json")]})
    config.data = Path("~/data")
    config = checked_copy(config)
    assert config.model.size == "tiny"
    assert (config.data, config.tdiuc, *config.scenes) == tuple(
        str(tmp_path / name) for name in ("data", "questions", "a.json")
    )
    assert str(tmp_path / "run") in command_error("eval", "--workdir=~/run", "--out=~/out")


def test_every_shipped_config_is_listed_with_its_command_and_resolves():
    lines = [line.split(maxsplit=2) for line in printed().splitlines()]
    assert [name for name, _, _ in lines] == sorted(p.stem for p in ROOT.glob("configs/[!_]*.py"))
    for name, command, _ in lines:
        assert (printed(name)["task"] == "experiment") == (command == "experiment")
        assert f"guesswhat {command} --config {name} " in (ROOT / f"configs/{name}.py").read_text()
    assert printed("quickstart", "--config.oracle.model.width=32")["spiel"]["model"]["width"] == 32


def test_a_bert_gives_the_model_its_sizes(tmp_path):
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12}
    sizes |= {"intermediate_size": 1536, "vocab_size": 30522, "max_position_embeddings": 512}
    (tmp_path / "config.json").write_text(json.dumps(sizes | {"model_type": "bert"}))
    report = run_command(
        "train", "--config", "oracle", f"--config.init.bert={tmp_path}", "--dry_run"
    )
    minilm_without_pooler, new_rows = 22_713_216 - 385 * 384, (4 + 2) * 384
    regions, head = (2048 + 1600 + 5 + 1) * 384, 385 * 768 + 769 * 3
    assert report["parameters"] == minilm_without_pooler + new_rows + regions + head
    spiel = printed("quickstart", f"--config.oracle.init.bert={tmp_path}")["spiel"]
    assert (spiel["model"]["width"], spiel["model"]["layers"]) == (384, 6)


@pytest.mark.parametrize(
    "program", [["-m", "guesswhat_jax", "configs"], ["-c", "import guesswhat_jax"]]
)
def test_a_users_input_pipeline_is_named_where_it_hides_ours(tmp_path, program):
    (tmp_path / "input_pipeline.py").write_text("raise SystemExit('it was imported')")
    failed = subprocess.run(
        [sys.executable, *program], cwd=tmp_path, capture_output=True, text=True
    )
    assert f"{tmp_path / 'input_pipeline.py'} hides" in failed.stderr.splitlines()[-1]
    assert program[0] == "-c" or len(failed.stderr.splitlines()) == 1
