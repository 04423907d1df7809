"""Typed access to the fields of a JSON record. Faults raise RecordError."""

import math
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

from input_pipeline.errors import RecordError
from input_pipeline.records import Box

MAX_TEXT_CHARACTERS = 2000
_MAX_NUMBER = 1e9


def field(record: Any, *names: str) -> Any:
    """Returns the value of the first of `names` that the record has and that is not null.

    Layouts spell one field in several ways.
    """
    if not isinstance(record, dict):
        raise RecordError(f"expected an object with '{names[0]}', found {reprlib.repr(record)}")
    for name in names:
        if record.get(name) is not None:
            return record[name]
    raise RecordError(f"'{names[0]}' is missing")


def items(record: Any, name: str) -> list[Any]:
    """Returns a field that must be a list."""
    value = field(record, name)
    if not isinstance(value, list):
        raise _wrong(name, "a list", value)
    return value


def text(record: Any, *names: str) -> str:
    """Returns a text field, stripped and in Unicode NFC, and refuses one that is too long."""
    value = field(record, *names)
    if not isinstance(value, str) or len(value) > MAX_TEXT_CHARACTERS:
        raise _wrong(names[0], f"text of at most {MAX_TEXT_CHARACTERS} characters", value)
    if value.isascii():
        return value.strip()
    if any(unicodedata.category(character) == "Cs" for character in value):
        raise _wrong(names[0], "whole Unicode characters", value)
    return unicodedata.normalize("NFC", value).strip()


def optional_text(record: Any, name: str) -> str:
    """Returns a text field, or empty text if the field or the record is missing."""
    return text(record, name) if isinstance(record, dict) and record.get(name) else ""


def identifier(record: Any, *names: str) -> str:
    """Returns an id as text, whether it was written as text or as a whole number."""
    value = field(record, *names)
    if type(value) is int or (type(value) is float and value.is_integer() and value < 2**53):
        return str(int(value))
    if not isinstance(value, str) or not value.strip():
        raise _wrong(names[0], "a whole number or text", value)
    return text(record, *names)


def whole_number(record: Any, name: str) -> int:
    """Returns a field that must be a whole number, which may be written as text."""
    value = identifier(record, name)
    if not value.removeprefix("-").isdecimal() or len(value) > 18:
        raise _wrong(name, "a whole number", record[name])
    return int(value)


def number(record: Any, name: str) -> float:
    """Returns a field that must be a number between -1e9 and 1e9, which may be written as text."""
    if not math.isfinite(value := _as_number(field(record, name))):
        raise _wrong(name, "a finite number", record[name])
    return value


def size(record: Any, name: str) -> float:
    """Returns a field that must be a positive number, which may be written as text."""
    if not (value := _as_number(field(record, name))) > 0:
        raise _wrong(name, "a positive number", record[name])
    return value


def box(record: Any) -> Box:
    """Returns the field "bbox" as x, y, width and height, and refuses a negative size."""
    value = field(record, "bbox")
    numbers = list(map(_as_number, value)) if isinstance(value, list | tuple) else []
    if len(numbers) != 4 or math.isnan(sum(numbers)):
        raise _wrong("bbox", "four finite numbers: x, y, width, height", value)
    x, y, width, height = numbers
    if width < 0 or height < 0:
        raise _wrong("bbox", "x, y, width, height with no negative size", value)
    return x, y, width, height


def require_unique(what: str, ids: Iterable[object]) -> None:
    """Refuses ids of which any is repeated. `what` names them in the message."""
    for repeated, count in Counter(ids).items():
        if count > 1:
            raise RecordError(f"{what} {repeated} is used {count} times")


def _as_number(value: Any) -> float:
    """NaN unless it is a number of a sane size, which may be written as text."""
    try:
        return (
            float(value)
            if type(value) is not bool and abs(float(value)) < _MAX_NUMBER
            else math.nan
        )
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _wrong(name: str, expected: str, value: Any) -> RecordError:
    return RecordError(f"'{name}' must be {expected}, not {reprlib.repr(value)}")
