"""Two real processes with two devices each, on loopback, beside one process with four."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, read_rows, run_command

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.commands.parser import parse
from guesswhat_jax.runs.rounds import read_round
from guesswhat_jax.runs.run import Run

EXPERIMENT = [
    *("experiment", "--config", "quickstart", *TINY_EXPERIMENT),
    "--config.stages=oracle,questioner,spiel,vqa,ensemble",
    "--config.control=false",
    "--config.questioner.mesh.fsdp=true",
    "--config.ensemble.members=4",
    "--config.ensemble.mesh.members=2",
]
PATIENCE = 900  # Seconds, only so that a hang fails the test.


@pytest.fixture(scope="module")
def launch():
    started = []

    def both(*arguments):
        """The last argument is the folder to write, which the second host sees as over NFS."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        settings = {"JAX_NUM_CPU_DEVICES": "2", "JAX_COORDINATOR_BIND_ADDRESS": address}
        nfs = {"PYTHONPATH": str(ROOT / "tests/machines/nfs"), "NFS_FOLDER": str(arguments[-1])}
        command = [sys.executable, "-m", "guesswhat_jax", *map(str, arguments)]
        started.extend(
            subprocess.Popen(
                [*command, "--coordinator", address, "--hosts", "2", "--host", host],
                cwd=ROOT,
                env=os.environ | settings | (nfs if host == "1" else {}),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for host in "01"
        )
        return started[-2:]

    yield both
    for process in started:
        process.kill()


def finish(processes):
    return [(p.communicate(timeout=PATIENCE)[0], p.returncode) for p in processes]


def wait_for(process, text):
    seen = ""
    for line in process.stdout:
        if text in (seen := seen + line):
            return
    pytest.fail(seen)


@pytest.fixture(scope="module")
def pod(launch, tmp_path_factory):
    """An experiment that lost a host, and was started again."""
    folder = tmp_path_factory.mktemp("pod")
    first, second = launch(*EXPERIMENT, "--workdir", folder)
    wait_for(first, "oracle, step 4 of")
    second.kill()
    (_, survivor), _ = finish([first, second])
    assert survivor != 0

    for output, status in finish(launch(*EXPERIMENT, "--workdir", folder)):
        assert status == 0, output
    return folder


@pytest.mark.parametrize("stage", ["oracle", "questioner", "spiel", "vqa", "ensemble"])
@pytest.mark.slow
def test_two_hosts_log_what_one_does(study, pod, stage):
    alone, together = (read_rows(folder / stage / "metrics.jsonl") for folder in (study, pod))
    assert [row.keys() for row in together] == [row.keys() for row in alone]
    for expected, found in zip(alone, together, strict=True):
        for name in expected.keys() - {"phase"}:
            members = np.size(expected[name])
            np.testing.assert_allclose(np.ravel(found[name])[:members], expected[name], rtol=2e-3)


@pytest.mark.slow
def test_both_hosts_agree_with_one_on_spiels_games(study, pod):
    for number in (1, 2):
        alone, together = (read_round(Run.open(f / "spiel"), number) for f in (study, pod))
        np.testing.assert_equal(together, alone)
        alone, together = (f / "spiel" / "rounds" / f"000{number}.json" for f in (study, pod))
        assert together.read_bytes() == alone.read_bytes()


@pytest.mark.slow
def test_evaluations_count_every_example_once(study, pod):
    paths = list(pod.glob("evaluations/*/*/metrics.json"))
    assert len(paths) == 13
    for path in paths:
        together, alone = (json.loads(p.read_text()) for p in (path, study / path.relative_to(pod)))
        assert together["count"] == alone["count"]
        if "ensemble" in alone:
            members = (each["ensemble"]["member_accuracies"][:3] for each in (together, alone))
            assert next(members) == next(members)
        else:
            assert together["accuracy"] == alone["accuracy"]


@pytest.mark.slow
def test_a_host_without_an_example_and_a_checkpoint_from_another_mesh(launch, pod, tmp_path):
    play = ["eval", "--workdir", pod / "questioner", "--play", "--sample", 1, "--out"]
    (printed, _), (silent, _) = finish(launch(*play, tmp_path / "two"))
    assert '"count": 1,' in printed and "count" not in silent
    run_command(*play, tmp_path / "one")
    played = (read_rows(tmp_path / name / "played_games.jsonl") for name in ("one", "two"))
    assert next(played) == next(played)


@pytest.mark.slow
def test_a_signal_to_one_host_makes_both_save_the_same_step(launch, study, tmp_path):
    settings = [flag.replace("oracle.", "") for flag in TINY_EXPERIMENT if ".oracle." in flag]
    first, second = launch(
        *("train", "--config", "oracle", "--config.model.size=tiny", *settings),
        *(f"--config.data={study / 'data'}", "--config.train.steps=100000"),
        *("--config.train.patience=0", "--workdir", tmp_path),
    )
    wait_for(first, "step 4 of")
    second.send_signal(signal.SIGTERM)
    (one, status), (other, its_status) = finish([first, second])
    stops = [next(line for line in text.splitlines() if "stopped" in line) for text in (one, other)]
    assert (status, its_status, stops[0]) == (130, 130, stops[1])
    step = stops[0].split("step ")[1].split(":")[0]
    assert (tmp_path / "checkpoints" / "latest" / step / "commit_success.txt").exists()


@pytest.mark.slow
def test_hosts_that_fail_together_end_in_order_however_late_one_is():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    program = (
        "import sys, time; from guesswhat_jax.commands import handlers, main\n"
        "def fail(**flags): time.sleep(3 * int(sys.argv[-1])); raise main.StoppedError\n"
        "handlers.run_train = fail; sys.exit(main.main())"
    )
    flags = f"train --config oracle --workdir run --coordinator {address} --hosts 2 --host".split()
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", program, *flags, host],
            cwd=ROOT,
            env=os.environ | {"JAX_COORDINATOR_BIND_ADDRESS": address},
        )
        for host in "01"
    ]
    assert [status for _, status in finish(processes)] == [130, 130]


@pytest.mark.parametrize("flags", ["--hosts 2", "--coordinator a:1 --hosts 2 --host 2"])
def test_half_a_cluster_is_refused(flags, capsys):
    with pytest.raises(SystemExit):
        parse(["train", "--config", "oracle", "--workdir", "run", *flags.split()])
    assert "all of --coordinator" in capsys.readouterr().err
