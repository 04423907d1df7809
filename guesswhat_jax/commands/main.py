"""Runs a command, and turns the failures that a user can fix into one line."""

import json
import logging
import os
import sys
from collections.abc import Sequence

from guesswhat_jax.commands import handlers
from guesswhat_jax.commands.allocator import reuse_freed_memory
from guesswhat_jax.commands.parser import parse
from guesswhat_jax.errors import DivergedError, StoppedError, UsageError
from input_pipeline.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(parse(sys.argv[1:] if arguments is None else arguments))
    handler = getattr(handlers, f"run_{flags.pop('command')}")
    reuse_freed_memory()
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # That PyTorch is not there.
    logger = logging.getLogger("guesswhat_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        result = handler(**flags)
    except (InputError, UsageError, DivergedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (StoppedError, KeyboardInterrupt) as error:
        print(f"stopped: {str(error) or 'interrupted'}", file=sys.stderr)
        return 130
    print(result if isinstance(result, str) else json.dumps(result, indent=2))
    return 0
