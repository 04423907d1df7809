"""The one device mesh: an axis for ensemble members and an axis for data."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from guesswhat_jax.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of a run, and how members, batches and parameters are split over them."""

    members: int = 1  # How many ways the members are split. The other devices split batches.
    fsdp: bool = False  # Whether those also split parameters and optimiser state.
    count: int = dataclasses.field(default_factory=jax.device_count)  # Over all hosts.
    abstract: bool = False  # For planning and lowering on devices that are not here.

    @property
    def data(self) -> int:
        """The number of devices that each batch is split over."""
        return self.count // self.members

    @property
    def is_one_cpu(self) -> bool:
        """Whether the mesh is a single, real CPU device."""
        return self.count == 1 and not self.abstract and jax.default_backend() == "cpu"

    @functools.cached_property
    def mesh(self) -> Any:
        """The JAX mesh, with the axes "members" and "data"."""
        shape, axes = (self.members, self.data), (("members", "data"), (AxisType.Auto,) * 2)
        if self.abstract:
            return AbstractMesh(shape, *axes)
        return Mesh(arrange(jax.devices()[: self.count], *shape), *axes)

    def check(self, members: int, batch_size: int, accumulation: int) -> None:
        """Refuses members or batches that do not split evenly, and names a setting that would."""
        ways = [n for n in range(1, members + 1) if members % n == 0 and self.count % n == 0]
        if self.members not in ways:
            raise UsageError(
                f"mesh.members={self.members} must divide both the {members} members and the "
                f"{self.count} devices: mesh.members={ways[-1]} works"
            )
        unit = self.data * accumulation
        if batch_size % unit:
            raise UsageError(
                f"train.batch_size={batch_size} does not split over {self.data} devices and "
                f"{accumulation} accumulation steps: {-(-batch_size // unit) * unit} works"
            )

    def sharding(self, *axes: str | None) -> NamedSharding:
        """Returns the sharding that splits an array's leading axes over these mesh axes."""
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def state_shardings(self, state: Any) -> Any:
        """Returns a sharding for each leaf of a tree of arrays, or of their shapes.

        Every leaf must lead with the member axis. With `fsdp`, a matrix is also split along its
        largest axis that divides evenly.
        """
        return jax.tree.map(
            lambda leaf: self.sharding("members", *self._split(leaf.shape[1:])), state
        )

    def whole(self, params: Any) -> Any:
        """Gathers each member's parameters within a step, if `fsdp` has split them.

        Otherwise XLA would leave the weights split, and fetch every device's batch.
        """
        if not self.fsdp:
            return params
        return jax.lax.with_sharding_constraint(params, self.sharding("members"))

    def member_batches(self, members: int, batch_size: int) -> "Share":
        """Returns this host's share of a [members, batch, ...] batch, one for each member."""
        return Share(self.sharding("members", "data"), (members, batch_size))

    def shared_batch(self, batch_size: int) -> "Share":
        """Returns this host's share of a [batch, ...] batch that all members read."""
        return Share(self.sharding("data"), (batch_size,))

    def _split(self, shape: tuple[int, ...]) -> list[str | None]:
        divisible = [axis for axis, size in enumerate(shape) if size % self.data == 0]
        if not self.fsdp or len(shape) < 2 or not divisible:
            return []
        return [*[None] * max(divisible, key=lambda axis: shape[axis]), "data"]


def arrange(devices: Sequence[Any], members: int, data: int) -> np.ndarray:
    """Returns a [members, data] grid in which the devices that exchange gradients are close.

    Any shape that has room for all the devices works, on GPU nodes and on one or more TPU slices.
    """
    slices = len({device.slice_index for device in devices}) if _has_slices(devices[0]) else 1
    if slices == 1:
        return mesh_utils.create_device_mesh(
            (members, data), devices, allow_split_physical_axes=True
        )
    apart = math.gcd(members, slices)  # Members exchange nothing, so they take the slow links.
    return mesh_utils.create_hybrid_device_mesh(
        (members // apart, data * apart // slices),
        (apart, slices // apart),
        devices,
        allow_split_physical_axes=True,
    )


def _has_slices(device: Any) -> bool:
    """GPUs are numbered node by node, which already keeps neighbours together."""
    return device.platform == "tpu" and hasattr(device, "slice_index")


@dataclasses.dataclass(frozen=True)
class Share:
    """The part of a batch that this host's devices hold, and so all that it needs to read."""

    sharding: NamedSharding
    shape: tuple[int, ...]  # The leading axes of the whole batch.

    @functools.cached_property
    def places(self) -> list[np.ndarray]:
        """The sorted indices that this host holds along each leading axis."""
        shards = self.sharding.addressable_devices_indices_map(self.shape).values()
        return [
            np.unique([np.arange(size)[shard[axis]] for shard in shards if shard])
            for axis, size in enumerate(self.shape)
        ]

    def put(self, part: Mapping[str, np.ndarray]) -> dict[str, jax.Array]:
        """Returns the whole batch as sharded arrays, given this host's part of it."""
        return {
            name: jax.make_array_from_process_local_data(
                self.sharding, values, self.shape + values.shape[len(self.shape) :]
            )
            for name, values in part.items()
        }
