"""Turns SIGTERM and Ctrl-C into a request that the loop meets between two steps."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yields an event that SIGTERM or Ctrl-C sets, in place of ending the process.

    A second signal acts at once, as it would without this. Outside the main thread, the event is
    never set.
    """
    requested = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
    previous = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        requested.set()
        restore()

    for number in numbers:
        signal.signal(number, request)
    try:
        yield requested
    finally:
        restore()
