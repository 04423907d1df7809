"""Records some training steps with `jax.profiler`."""

import logging
from pathlib import Path
from typing import Any

import jax

logger = logging.getLogger(__name__)


class Profile:
    """A profiler trace of a range of steps, written to a folder that TensorBoard reads."""

    def __init__(self, folder: Path, steps: range) -> None:
        self._folder, self._steps, self._recording = folder, steps, False

    def before(self, step: int, state: Any) -> None:
        """Starts recording if `step` is in the range, once the devices have computed `state`."""
        if step in self._steps and not self._recording:
            logger.info("profiling steps %d to %d", step, self._steps[-1])
            jax.block_until_ready(state)
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # It would slow down the feed that it measures.
            jax.profiler.start_trace(self._folder, profiler_options=options)
            self._recording = True

    def after(self, step: int, state: Any) -> None:
        """Stops recording if `step` is the last in the range, once `state` is computed."""
        if self._recording and step == self._steps[-1]:
            jax.block_until_ready(state)
            self.close()

    def close(self) -> None:
        """Stops any recording in progress, and writes its trace."""
        if self._recording:
            self._recording = False
            jax.profiler.stop_trace()
