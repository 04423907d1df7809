"""First contact with an accelerator: checks and timings that need no network and no TensorFlow.

Each part is a generator of (title, figures). Figures with a "passed" key are a check.
"""

from collections.abc import Iterator
from typing import Any

Results = Iterator[tuple[str, dict[str, Any]]]
