"""The pod configs' meshes, on stand-ins that describe themselves as real GPUs and TPUs do."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

from guesswhat_jax.api.settings import load_config
from guesswhat_jax.training.mesh import Devices, arrange

CUBES = [(2, 2, 4), (2, 4, 4), (4, 4, 4), (4, 4, 8), (4, 8, 8)]
SQUARES = [(4, 4, 1), (4, 8, 1), (8, 8, 1), (8, 16, 1), (16, 16, 1)]
SLICES = {"TPU v4": CUBES, "TPU v5p": CUBES, "TPU v5 lite": SQUARES, "TPU v6 lite": SQUARES}


@dataclasses.dataclass(frozen=True)
class StandIn:
    id: int
    platform: str
    device_kind: str
    process_index: int
    slice_index: int
    coords: tuple = ()
    core_on_chip: int = 0


def gpus(nodes):
    return [StandIn(n, "gpu", "NVIDIA H100 80GB HBM3", n, n // 8) for n in range(8 * nodes)]


def tpus(kind, topology, slices=1):
    places = itertools.product(range(slices), *map(range, topology[::-1]))
    return [
        StandIn(n, "tpu", kind, n // 4, part, (x, y, z)) for n, (part, z, y, x) in enumerate(places)
    ]


MACHINES = {"4 x 8 GPUs": gpus(4), "two v5e-16": tpus("TPU v5 lite", SQUARES[0], slices=2)} | {
    f"{kind} {topology}": tpus(kind, topology)
    for kind, topologies in SLICES.items()
    for topology in topologies
}


@pytest.mark.parametrize("experiment", ["spiel_pod", "ensembles_pod"])
def test_the_pod_configs_build_their_mesh_on_every_machine(experiment, monkeypatch):
    config = load_config(experiment)
    for stand_ins, name in itertools.product(MACHINES.values(), config.stages):
        monkeypatch.setattr(jax, "devices", stand_ins.copy)
        stage, count = config[name], len(stand_ins)
        devices = Devices(**stage.mesh, count=count)
        devices.check(stage.members, stage.train.batch_size, stage.train.accumulation)
        assert devices.mesh.shape == {"members": stage.members, "data": count // stage.members}
        assert set(devices.mesh.devices.flat) == set(stand_ins)
        assert not devices.fsdp  # The whole state fits on the smallest of them.


@pytest.mark.parametrize("machine", MACHINES)
def test_every_mesh_that_a_dry_run_accepts_can_be_built(machine):
    count = len(MACHINES[machine])
    for members in (ways for ways in range(1, count + 1) if count % ways == 0):
        grid = arrange(MACHINES[machine], members, count // members)
        assert grid.shape == (members, count // members) and len(set(grid.flat)) == count


@pytest.mark.parametrize("machine", ["4 x 8 GPUs", "two v5e-16"])
def test_a_members_gradients_stay_within_a_node_or_slice(machine):
    slices = np.vectorize(lambda device: device.slice_index)(arrange(MACHINES[machine], 8, 4))
    assert (slices == slices[:, :1]).all()
