"""The parts' results as Markdown."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.speed.table import speed_table


def page(parts: Mapping[str, Any]) -> Iterator[str]:
    for name, part in parts.items():
        yield f"## {name}: {part['status']}{', at tiny size' * part['tiny']}"
        yield ""
        if "device" in part and "seconds" in part:
            yield f"On {part['device']}, in {part['seconds']:.0f} s."
            yield ""
        if "error" in part:
            yield from (f"    {line}" for line in [*part["error"].splitlines(), ""])
        for title, figures in part["results"].items():
            if "ours" in figures:
                yield from ("", *speed_table({name: figures}))
            else:
                yield f"- {title}: {_in_words(figures)}"
        yield ""


def _in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key.replace('_', ' ')} {_in_words(v)}" for key, v in value.items())
    return f"{value:.4g}" if isinstance(value, float) else str(value)
