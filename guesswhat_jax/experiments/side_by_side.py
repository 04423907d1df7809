"""Runs an experiment's jobs on a few threads, since one small model cannot keep two cores busy."""

import contextvars
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent import futures
from typing import Any, NamedTuple

from guesswhat_jax.errors import StoppedError
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.signals import stop_requests


class Job(NamedTuple):
    """Something to do, and the names of the earlier jobs that must have ended before it starts."""

    run: Callable[[], object]
    after: Collection[Hashable] = ()


def run_jobs(jobs: Mapping[Any, Job], at_once: int) -> None:
    """Runs them all, earlier ones first. After a failure or a signal, the others save and stop.

    Several devices or hosts must all see their work in one order, so there the jobs take turns.
    """
    if at_once == 1 or not Devices().is_one_cpu:
        for job in jobs.values():
            job.run()
        return
    waiting, running, ended = dict(jobs), dict[futures.Future, Any](), set[Any]()
    failures: list[BaseException] = []
    with futures.ThreadPoolExecutor(at_once) as pool, stop_requests() as stop:
        while running or (waiting and not stop.is_set()):
            ready = [name for name, job in waiting.items() if ended.issuperset(job.after)]
            for name in [] if stop.is_set() else ready[: at_once - len(running)]:
                running[pool.submit(contextvars.copy_context().run, waiting.pop(name).run)] = name
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                ended.add(running.pop(future))
                if failure := future.exception():
                    failures.append(failure)
                    stop.set()
    if stop.is_set():
        raise failures[0] if failures else StoppedError("the same command resumes")
