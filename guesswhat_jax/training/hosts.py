"""Several hosts run the same program. With one host, all of this does nothing."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import jax
import numpy as np
from jax.experimental import multihost_utils

from guesswhat_jax.errors import UsageError

_Arguments = ParamSpec("_Arguments")
_SILENT_SECONDS = 60  # After which a host counts as dead, and the others end.


def join(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Without a coordinator, JAX asks the TPU pod or Slurm for all three."""
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            cluster_detection_method="deactivate" if coordinator else None,
            heartbeat_timeout_seconds=_SILENT_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        raise UsageError(f"cannot join the other hosts: {error}") from error
    anyone(False)  # Connects the hosts now, while none of them is busy.


def is_first() -> bool:
    return jax.process_index() == 0


def anyone(flag: bool) -> bool:
    """Waits for all hosts, so all must call it."""
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def on_first_host(write: Callable[_Arguments, object]) -> Callable[_Arguments, None]:
    """For what writes files. No other host reads while it runs, and all fail if it does."""

    @functools.wraps(write)
    def once(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> None:
        anyone(False)
        try:
            if is_first():
                write(*arguments, **keywords)
        except Exception:
            anyone(True)
            raise
        if anyone(False):
            raise UsageError("host 0 failed: its output has the cause")

    return once


def fetch(tree: Any) -> Any:
    """Whole NumPy arrays on every host, wherever their shards are."""

    def whole(array: jax.Array) -> np.ndarray:
        if array.is_fully_addressable or array.is_fully_replicated:
            return np.asarray(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(whole, tree)
