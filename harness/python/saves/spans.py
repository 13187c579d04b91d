"""A file, or a stretch of one, that any number of readers can go through, each at its own place."""

from __future__ import annotations

import io
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

PIECE_BYTES = 2**20
# Pickles and JSON cannot be streamed.
LARGEST_READ_WHOLE = 256 * 2**20
LARGEST_UNPACKED = 4 * 2**30


@dataclass(frozen=True)
class Span:
    stream: Any
    size: int
    start: int = 0

    @staticmethod
    def of_bytes(data: bytes | bytearray) -> Span:
        return Span(io.BytesIO(data), len(data))

    @staticmethod
    def unpacked(stream: Any) -> Span:
        """Going back in a compressed stream starts it again, so it is copied out."""
        copy = tempfile.SpooledTemporaryFile(16 * PIECE_BYTES)  # noqa: SIM115
        while piece := stream.read(PIECE_BYTES):
            copy.write(piece)
            if copy.tell() > LARGEST_UNPACKED:
                raise ValueError(f"it unpacks to over {LARGEST_UNPACKED // 2**30} GiB")
        return Span(copy, copy.tell())

    def part(self, start: int, size: int | None = None) -> Span:
        size = self.size - start if size is None else size
        if min(start, size) < 0 or start + size > self.size:
            raise ValueError("it ends before its last value")
        return Span(self.stream, size, self.start + start)

    def read(self, start: int, most: int) -> bytes:
        self.stream.seek(self.start + start)
        data: bytes = self.stream.read(max(0, min(most, self.size - start)))
        return data

    def whole(self, most: int = LARGEST_READ_WHOLE) -> bytes:
        if self.size > most:
            raise ValueError(f"it is over {most // 2**20} MiB, in a format that cannot be streamed")
        return self.read(0, self.size)

    def pieces(self) -> Iterator[bytes]:
        return (self.read(start, PIECE_BYTES) for start in range(0, self.size, PIECE_BYTES))

    def digest(self) -> int:
        digest = 0
        for piece in self.pieces():
            digest = zlib.crc32(piece, digest)
        return digest

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))


class _Reader(io.RawIOBase):
    def __init__(self, span: Span) -> None:
        self.span, self.place = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        place = offset + (0, self.place, self.span.size)[whence]
        if place < 0:
            raise OSError("a seek to before the start")
        self.place = place
        return place

    def readinto(self, buffer: Any) -> int:
        data = self.span.read(self.place, len(buffer))
        buffer[: len(data)] = data
        self.place += len(data)
        return len(data)
