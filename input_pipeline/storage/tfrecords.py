"""TFRecord files of `tf.train.Example`s, read and written without TensorFlow."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

# The part of TensorFlow's example.proto that games need, under the same field numbers.
_SCHEMA = """name: "example.proto" syntax: "proto3"
message_type { name: "Bytes"
  field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Integers"
  field { name: "value" number: 1 type: TYPE_INT64 label: LABEL_REPEATED } }
message_type { name: "Feature"
  field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "integers" number: 3 type_name: "Integers" } }
message_type { name: "Entry"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features"
  field { name: "entries" number: 1 type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Example"
  field { name: "features" number: 1 type_name: "Features" } }
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Example: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))

_LENGTH, _CRC = struct.Struct("<Q"), struct.Struct("<I")


def write_examples(path: Path, examples: Iterable[Mapping[str, Sequence[Any]]]) -> int:
    """Writes examples to a TFRecord file, and returns their size in bytes without the framing.

    Each feature is a list of bytes or of integers.
    """
    records = list(map(_serialised, examples))
    parts = [part for record in records for part in (_LENGTH.pack(len(record)), record)]
    with path.open("wb") as file:
        for part, checksum in zip(parts, _checksums(parts), strict=True):
            file.write(part + _CRC.pack(checksum))
    return sum(map(len, records))


def read_examples(path: Path) -> Iterator[dict[str, Sequence[Any]]]:
    """Yields each example's features, and raises ValueError if the file is truncated or damaged."""
    content, start = path.read_bytes(), 0
    parts: list[bytes] = []  # Each record's length, and then the record.
    checksums: list[int] = []
    while start < len(content):
        end = start + (_LENGTH.unpack(parts[-1])[0] if len(parts) % 2 else _LENGTH.size)
        if end + _CRC.size > len(content):
            raise ValueError("it ends inside a record")
        parts.append(content[start:end])
        checksums += _CRC.unpack_from(content, end)
        start = end + _CRC.size
    if _checksums(parts) != checksums:
        raise ValueError("a record does not match its checksum")
    for record in parts[1::2]:
        yield {
            entry.name: entry.feature.bytes.value or entry.feature.integers.value
            for entry in _Example.FromString(record).features.entries
        }


def _serialised(features: Mapping[str, Sequence[Any]]) -> bytes:
    example = _Example()
    for name, values in features.items():
        feature = example.features.entries.add(name=name).feature
        integers = values and isinstance(values[0], int)
        (feature.integers if integers else feature.bytes).value.extend(values)
    return example.SerializeToString()


def _checksums(parts: Sequence[bytes]) -> list[int]:
    """TFRecord's masked CRC-32C, of all parts in step, since a loop over each byte is slow."""
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint32(0x82F63B78)
    content = np.frombuffer(b"".join(parts), np.uint8)
    lengths = np.array(list(map(len, parts)), int)
    longest_first = np.argsort(-lengths)
    starts = (np.cumsum(lengths) - lengths)[longest_first]
    crc = np.full(len(parts), 0xFFFFFFFF, np.uint32)
    for place, going in enumerate(len(parts) - np.cumsum(np.bincount(lengths))[:-1]):
        crc[:going] = (
            table[(crc[:going] ^ content[starts[:going] + place]) & 255] ^ crc[:going] >> 8
        )
    crc = ~crc[np.argsort(longest_first)]
    return ((crc >> 15 | crc << 17) + np.uint32(0xA282EAD8)).tolist()
