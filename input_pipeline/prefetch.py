"""Gathers batches ahead of time: through tf.data where it is installed, or else through threads."""

import collections
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

Arrays = dict[str, np.ndarray]
Gather = Callable[[int], Arrays]

_MOST_BYTES_AHEAD = 4 * 2**30


def prefetched(gather: Gather, count: int) -> Iterator[Arrays]:
    """Yields `gather(0)` to `gather(count - 1)` in order, computing them ahead on threads.

    `gather` must be a pure function.
    """
    first = gather(0)
    threads = thread_count(sum(values.nbytes for values in first.values()))
    if importlib.util.find_spec("tensorflow"):
        dtypes = {name: values.dtype for name, values in first.items()}
        return _through_tf_data(gather, count, threads, dtypes)
    return through_threads(gather, range(count), threads)


def thread_count(batch_bytes: int) -> int:
    """Returns how many threads should gather batches, which is never fewer than two.

    There is one for each core that this process may use, unless their batches would fill the
    memory.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(2, min(cores or 1, _MOST_BYTES_AHEAD // batch_bytes))


def _through_tf_data(
    gather: Gather, count: int, threads: int, dtypes: dict[str, np.dtype]
) -> Iterator[Arrays]:
    from input_pipeline.tensorflow_setup import tf  # Slow to import, and only training needs it.

    def arrays(number: np.ndarray) -> list[np.ndarray]:
        return list(gather(int(number)).values())

    dataset = tf.data.Dataset.range(count).map(
        lambda number: tuple(tf.numpy_function(arrays, [number], list(dtypes.values()), False)),
        num_parallel_calls=threads,  # Which is also how many batches it keeps ready.
        deterministic=True,
    )
    options = tf.data.Options()
    options.threading.private_threadpool_size = threads
    for batch in dataset.with_options(options).as_numpy_iterator():
        yield dict(zip(dtypes, batch, strict=True))


def through_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yields the result for each item in order, and is never more than `threads` items ahead."""
    with ThreadPoolExecutor(threads) as pool:
        ahead = collections.deque[Future[Result]]()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
