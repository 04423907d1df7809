"""What a process makes of its machine before it trains, and the manual's Slurm recipe."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import types

import jax
import pytest
from helpers import ROOT

from guesswhat_jax import accelerators, compiling
from guesswhat_jax.commands import allocator, handlers
from guesswhat_jax.commands.main import main
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import hosts


@pytest.fixture
def gpu_machine(tmp_path, monkeypatch):
    """JAX's plug-in is installed, and the driver has two GPUs. Gives the calls to `mallopt`."""

    def count(pointer):
        pointer._obj.value = 2

    def uuid(buffer, number):
        buffer.raw = bytes([number + 1] * 16)

    calls = []
    library = types.SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=count,
        cuDeviceGetUuid_v2=uuid,
        mallopt=lambda *option: calls.append(option),
    )
    (tmp_path / "jax_plugins").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    return calls


def test_the_allocator_is_tuned_only_where_cpus_train(gpu_machine, monkeypatch):
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr(jax.config, "update", lambda *setting: gpu_machine.append(setting))
    allocator.reuse_freed_memory()
    allocator.allocate_in_the_calling_thread()
    assert not gpu_machine and accelerators.visible_gpus() == ["01" * 16, "02" * 16]
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    allocator.reuse_freed_memory()
    allocator.allocate_in_the_calling_thread()
    assert len(gpu_machine) == 3 and not accelerators.visible_gpus()


def test_memory_goes_back_after_a_long_compile_and_not_after_a_short_one(gpu_machine, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr("jax._src.monitoring._event_duration_secs_listeners", [])
    ctypes.CDLL(None).malloc_trim = gpu_machine.append
    allocator.return_what_compiling_frees.__wrapped__()
    for seconds, trims in ((600, []), (0, [0])):
        monkeypatch.setattr(allocator, "_LONG_COMPILE", seconds)
        jax.jit(lambda x: x + 1).lower(1.0).compile()
        assert gpu_machine == trims


def test_only_gpus_get_repeatable_programs_and_xla_flags_overrule_them(gpu_machine, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    options = compiling.gpu_options()
    assert options["xla_gpu_deterministic_ops"] and options["xla_gpu_autotune_level"] == 0
    assert compiling.repeatable(0)(lambda n, x: x * len(n))("ab", 3.0) == 6  # XLA knows the names.
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_autotune_level=4")
    assert options.keys() - compiling.gpu_options().keys() == {"xla_gpu_autotune_level"}
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert not compiling.gpu_options()


def test_processes_divide_the_gpus_that_they_all_see():
    seen = [list("abcd"), list("efgh"), list("abcd"), ["i"], []]
    own = [list(hosts.own_gpus(seen, host)) for host in range(5)]
    assert own == [[0, 1], [0, 1, 2, 3], [2, 3], [0], []]
    with pytest.raises(UsageError, match="3 processes cannot share 4 GPUs"):
        hosts.own_gpus([list("abcd")] * 3, 0)


@pytest.mark.parametrize(("chosen", "opened"), [(None, ["1"]), ("0", [])])
def test_the_second_process_of_a_machine_opens_only_its_second_gpu(
    gpu_machine, monkeypatch, chosen, opened
):
    posts, settings = {"gpus/0": json.dumps(accelerators.visible_gpus())}, {}
    board = types.SimpleNamespace(
        key_value_set=posts.__setitem__, blocking_key_value_get=lambda key, patience: posts[key]
    )
    monkeypatch.setattr(hosts.multihost, "get_jax_distributed_client", lambda: board)
    monkeypatch.setattr(hosts.jax.distributed, "initialize", lambda *place, **options: None)
    monkeypatch.setattr(hosts.jax.config, "update", settings.__setitem__)
    if chosen:
        monkeypatch.setenv("JAX_LOCAL_DEVICE_IDS", chosen)
    hosts.join("127.0.0.1:1", 2, 1)
    assert posts["gpus/1"] == posts["gpus/0"]
    assert [value for key, value in settings.items() if "visible_devices" in key] == opened


@pytest.mark.parametrize("flags", ["", "--coordinator 127.0.0.1:1 --hosts 2 --host 0"])
def test_only_a_single_host_gets_a_compilation_cache_by_default(flags, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    monkeypatch.setattr(hosts, "join", lambda *place: None)
    monkeypatch.setattr(handlers, "run_train", lambda **flags: None)
    assert main(["train", "--config", "oracle", "--workdir", "run", *flags.split()]) == 0
    assert bool(os.environ["JAX_COMPILATION_CACHE_DIR"]) == (not flags)


SLURM = {  # Stand-ins. `scancel` passes its signal on to the job's step, as the real one does.
    "srun": 'echo $$ > step; trap "echo saved; exit 130" TERM; echo "started $*"\n'
    'for _ in $(seq "$TENTHS"); do sleep 0.1; done; exit 3',
    "scancel": "kill -TERM $(cat step)",
    "scontrol": 'echo "scontrol $*"',
}


@pytest.mark.parametrize("time_runs_out", [True, False])
def test_the_slurm_recipe_saves_and_requeues_only_at_its_time_limit(tmp_path, time_runs_out):
    recipe = re.search(r"#!/bin/bash.*?(?=```)", (ROOT / "docs/pods.md").read_text(), re.DOTALL)[0]
    assert "--signal=B:USR1@" in recipe
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TENTHS": str(600 * time_runs_out)}
    environment |= {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "12"}
    with subprocess.Popen(
        ["bash", "-c", recipe], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
    ) as batch_job:
        assert "--cpus-per-task=12" in batch_job.stdout.readline()
        if time_runs_out:
            batch_job.send_signal(signal.SIGUSR1)
        printed = batch_job.stdout.read().splitlines()
    if time_runs_out:
        assert printed == ["saved", "scontrol requeue 7"]
    else:
        assert (printed, batch_job.returncode) == ([], 3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's memory maps")
def test_a_process_with_many_compiled_programs_frees_their_memory_maps():
    program = """if True:
        import jax, numpy
        from guesswhat_jax.lifecycle import compiled
        def maps():
            return compiled._MAPS.read_bytes().count(b"\\n")
        sine = jax.jit(jax.numpy.sin)
        sine(0.0)
        start = maps()
        for size in range(1, 61):  # Each takes about two maps.
            sine(numpy.ones(size))
        compiled.make_room_to_compile()
        assert maps() > start + 60
        compiled._MOST_MAPS = start + 60
        compiled.make_room_to_compile()
        assert maps() < start + 30
    """
    subprocess.run([sys.executable, "-c", program], check=True)
