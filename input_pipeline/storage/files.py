"""Bounded reading and all-or-nothing writing."""

import contextlib
import errno
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError
from input_pipeline.locations import copy, is_remote

MEBIBYTE = 2**20
MAX_LINE_BYTES = 64 * MEBIBYTE
MAX_BLANK_BYTES = MEBIBYTE
MAX_DOCUMENT_BYTES = 2048 * MEBIBYTE
# Each takes at least 60 bytes once it is parsed. COCO's largest file has under 5 million.
MAX_CONTAINERS = 12_000_000
MAX_COMPRESSION = 200  # Of a document of over MAX_LINE_BYTES.


def read_lines(path: Path, limit: int = MAX_LINE_BYTES) -> Iterator[tuple[int, str]]:
    """Yields the numbered lines of a UTF-8 file, plain or gzip, without the blank ones.

    Refuses an empty file, a web page, and a line of over `limit` bytes.
    """
    empty, blank_bytes = True, 0
    with _open(path) as file:
        for number, raw in enumerate(iter(lambda: file.readline(limit + 1), b""), start=1):
            if len(raw) > limit:
                raise InputError(path, f"the line is longer than {limit / MEBIBYTE:g} MiB", number)
            line = _decode(path, raw, number).rstrip("\r\n").lstrip(" ")
            if not line or line.isspace():
                blank_bytes += len(raw)
                if blank_bytes > MAX_BLANK_BYTES:
                    raise InputError(path, "over 1 MiB of the file is blank lines", number)
                continue
            if empty and line[:9].lower().startswith(("<!doctype", "<html", "<?xml")):
                raise InputError(path, "this is a web page, not data: download it again")
            empty = False
            yield number, line
    if empty:
        raise InputError(path, "the file is empty")


def read_start(path: Path, size: int = MEBIBYTE) -> str:
    """Returns the text at the start of a file, plain or gzip: enough to tell what kind it is."""
    with _open(path) as file:
        return file.read(size).decode("utf-8-sig", errors="replace")


def read_json(path: Path) -> Any:
    """Reads a JSON document, plain or gzip, and refuses one that is too large to parse safely."""
    text = _decode(path, _read_document(path), 1)
    if not re.match(r"\s*[{[]", text):
        next(read_lines(path))  # Names the cause if the file is empty or a web page.
    return parse_json(path, text)


def parse_json(path: Path, text: str, line: int = 1) -> Any:
    """Parses JSON that starts on `line` of `path`, so that a fault can say where it is."""
    if len(text) > MAX_CONTAINERS:
        _require_few_containers(path, text.count("{") + text.count("["), line)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg}"
        raise InputError(path, cause, line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        raise InputError(path, "the JSON nests too deeply or has a huge number", line) from None


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Writes lines of text to a file, whole or not at all.

    It gzips when the name ends in .gz, without a timestamp, so equal lines give equal bytes.
    """
    with replacing(path) as partial, partial.open("wb") as raw:
        zipped = path.suffix == ".gz"
        with gzip.GzipFile("", "wb", 3, raw, mtime=0) if zipped else raw as file:
            file.writelines(f"{line}\n".encode() for line in lines)


def write_json(path: Path, value: object) -> None:
    """Writes a value as indented JSON, whole or not at all."""
    write_lines(path, [json.dumps(value, indent=2)])


def write_json_lines(path: Path, values: Iterable[object]) -> None:
    """Writes each value as a line of JSON, and the file whole or not at all."""
    write_lines(path, map(json.dumps, values))


def as_json(value: object) -> bytes:
    """Returns the bytes that `write_json` would write to a plain file."""
    return f"{json.dumps(value, indent=2)}\n".encode()


def as_json_lines(values: Iterable[object]) -> bytes:
    """Returns the bytes that `write_json_lines` would write to a plain file."""
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write a file or folder under, which becomes `path` if the block succeeds."""
    if is_remote(path):  # An object appears only when its upload ends.
        with tempfile.TemporaryDirectory() as local:
            yield Path(local, path.name)
            copy(Path(local, path.name), path)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".{path.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # Left by a writer that was killed.
    staging.mkdir()
    try:
        yield staging / path.name
        for written in filter(Path.is_file, staging.rglob("*")):
            with written.open("rb") as file:
                os.fsync(file.fileno())  # Or a power cut could leave the name without its bytes.
        (staging / path.name).replace(path)
    finally:
        shutil.rmtree(staging)


def plain_or_gzipped(path: Path) -> Path:
    """Returns `path` if it exists, or else its name with .gz added. Refuses if neither exists."""
    for option in (path, path.with_name(f"{path.name}.gz")):
        if option.exists():
            return option
    raise InputError(path.parent, f"found neither {path.name} nor {path.name}.gz")


def open_bytes(path: Path) -> io.BufferedReader:
    """Opens a file for reading bytes. A remote one is read whole, since its reader cannot peek."""
    if not is_remote(path):
        return path.open("rb")
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return io.BufferedReader(io.BytesIO(path.read_bytes()))


def checksum(path: Path) -> str:
    """Returns the SHA-256 of a file's bytes, in hexadecimal."""
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """Returns the SHA-256 of a value written as JSON with sorted keys, in hexadecimal."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _read_document(path: Path) -> bytearray:
    """In pieces, so that a limit is met before the memory for it is taken."""
    raw, containers = bytearray(), 0
    with _open(path) as file:
        while piece := file.read(MEBIBYTE):
            raw += piece
            _require_few_containers(path, containers := containers + sum(map(piece.count, b"{[")))
            if len(raw) > MAX_DOCUMENT_BYTES:
                raise InputError(path, f"it holds more than {MAX_DOCUMENT_BYTES // MEBIBYTE} MiB")
            packed = getattr(file, "fileobj", file).tell()
            if len(raw) > max(MAX_LINE_BYTES, MAX_COMPRESSION * packed):
                raise InputError(path, f"it unpacks to over {MAX_COMPRESSION} times its size")
    return raw


def _require_few_containers(path: Path, count: int, line: int | None = None) -> None:
    if count > MAX_CONTAINERS:
        raise InputError(path, f"it has over {MAX_CONTAINERS:,} objects and lists", line)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with open_bytes(path) as raw:
            # By content, because browsers unpack downloads and leave ".gz" in the name.
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(path, "the gzip data is truncated or damaged: download it again") from None
    except OSError as error:
        raise InputError(path, error.strerror or error) from None


def _decode(path: Path, raw: bytes | bytearray, first_line: int) -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + raw.count(b"\n", 0, error.start)
        raise InputError(path, "the text is not UTF-8: save it as UTF-8", line) from None
