"""
The numbers in a text file, each under the key that stands before it.

YAML, TOML, INI, `key=value` and bare numbers are all read by this one scan of lines, and by no parser of their own: a
save is often only nearly one of them, and all that is needed is a name that two runs give to the same number.
"""

from __future__ import annotations

import contextlib
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from spans import Span
from trees import Leaves, Log, Opaque, joined, leaves, without_indexes

LARGEST_SCANNED = 16 * 2**20
LONGEST_SCANNED_LOG = 2**17
# So few bare numbers are named one by one, since one may be a clock.
MOST_NAMED = 32
MOST_NAMES_IN_A_LOG = 200

NUMBER = re.compile(
    r"""(?<![^\s,;:=(\[{>"'|])(?<!\d:)
    [-+]?(?:0x[\da-f.]+p[-+]?\d+|(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[-+]?\d+)?|\.?(?:nan|inf(?:inity)?))
    (?![^\s,;)\]}<"'%|])""",
    re.VERBOSE | re.IGNORECASE,
)
NAME = r"[^\W\d][\w./-]*"
FIRST_KEY = re.compile(rf"""[{{(]?\s*("[^"]*"|'[^']*'|{NAME}(?: {NAME}){{0,3}}|\d[\w.]*(?=: |:$| ?=))\s*[:=]""")
LATER_KEY = re.compile(rf"""(?<![^\s,;{{("'])({NAME})["']?\s*[:=]""")
SECTION = re.compile(r"\[(\[?)([^\W\d][^\[\],]*)\]\]?")
WORD = re.compile(r"[^\W\d_]{2,}")
COMMENT = re.compile(r"^\s*[#;].*|\s# .*")


def is_text(head: bytes) -> bool:
    return not re.search(rb"[\x00-\x07\x0e-\x1a\x1c-\x1f]", head)


def text_leaves(span: Span, path: str) -> Leaves:
    try:
        text = span.whole().decode("utf-8-sig")
    except UnicodeDecodeError:
        # Raw numbers may happen to begin with no control character.
        return iter([(path, Opaque(span.digest()), False)])
    if text.startswith("tree\nversion="):
        return _lightgbm(text, path)
    with contextlib.suppress(json.JSONDecodeError):
        return _with_floats_restored(leaves(json.loads(text), path))
    if len(text) > LONGEST_SCANNED_LOG and Scan(text[: LONGEST_SCANNED_LOG // 8].rpartition("\n")[0]).is_log:
        return iter([(path, Log(span.digest(), text.count("\n")), True)])
    if len(text) > LARGEST_SCANNED:
        raise ValueError(f"it is over {LARGEST_SCANNED // 2**20} MiB of text")
    return _with_floats_restored((joined(path, name), leaf, is_logged) for name, leaf, is_logged in Scan(text).leaves())


def _with_floats_restored(found: Leaves) -> Leaves:
    """Other languages write 1.0 as `1`. Where its like in another row or record is a float, so is it."""
    placed = [(without_indexes(path), path, leaf, is_logged) for path, leaf, is_logged in found]
    lists = {name for name, _, leaf, _ in placed if type(leaf) is list and float in map(type, leaf)}
    fields = {name for name, _, leaf, _ in placed if type(leaf) is float and not name.endswith("#")}
    for name, path, leaf, is_logged in placed:
        if type(leaf) is list and name in lists and float not in map(type, leaf):
            leaf = [float(each) for each in leaf]
        yield path, float(leaf) if type(leaf) is int and name in fields else leaf, is_logged


def _lightgbm(text: str, path: str) -> Leaves:
    for line in text.splitlines():
        key, _, numbers = line.partition("=")
        if key in ("threshold", "leaf_value", "leaf_const", "leaf_coeff"):
            yield joined(path, f"trees.{key}"), [float(number) for number in numbers.split()], False
        else:
            yield joined(path, "(text)"), line, False


def _number(text: str) -> float:
    if "x" in text.lower():
        return float.fromhex(text)
    return int(text) if text.lstrip("+-").replace("_", "").isdigit() else float(re.sub(r"\.(?=[niNI])", "", text))


def _numbers_in(text: str) -> list[float]:
    return [_number(each) for each in NUMBER.findall(text)]


class Scan:
    """A text is a log if it gives one key twice, or has numbers in its prose."""

    def __init__(self, text: str) -> None:
        self.is_log = False
        self._found: list[tuple[str, Any, bool]] = []
        self._rows: list[list[float]] = []
        self._header: list[str] = []
        self._section = ""
        # The keys and list items that the line lies within, each with its indent.
        self._within: list[tuple[int, str]] = []
        self._keys: set[str] = set()
        self._words: set[str] = set()
        self._binary: tuple[int, str] | None = None
        for line in text.splitlines():
            self._read(line)
        self._rest = zlib.crc32(NUMBER.sub("0", text).encode())

    def leaves(self) -> Leaves:
        for path, leaf, is_logged in [*self._found, *self._table()]:
            yield path, leaf, is_logged or self.is_log
        yield "(text)", f"{self._rest:08x}", False

    def _read(self, line: str) -> None:
        content = COMMENT.sub("", line).strip()
        indent = len(line) - len(line.lstrip())
        if not content:
            return
        if self._binary and indent > self._binary[0]:
            self._found.append((self._binary[1], Opaque(zlib.crc32(content.encode())), False))
            return
        self._binary = None
        if content[0] == "{" and not self._within:
            with contextlib.suppress(json.JSONDecodeError):
                self._found += leaves(json.loads(content), "0", is_logged=True)
                self.is_log = True
                return
        if (section := SECTION.fullmatch(content)) and not NUMBER.fullmatch(section[2]):
            self._section, self._within = joined(section[2], "0" if section[1] else ""), []
            return
        while re.match(r"-(\s|$)", content):
            # YAML lets a list's items stand at the indent of its key.
            self._enter(indent + 1, "0")
            indent, content = indent + 2, content[1:].lstrip()
        if key := FIRST_KEY.match(content):
            self._read_pairs(indent, key[1].strip("\"'"), content[key.end() :])
        elif self._within and (indent > self._within[-1][0] or not WORD.search(NUMBER.sub("", content))):
            self._note(self._path(), content, indent)
        else:
            self._read_keyless(content)

    def _enter(self, indent: int, name: str) -> None:
        self._within = [*(each for each in self._within if each[0] < indent), (indent, name)]

    def _path(self, leaving: int = 0) -> str:
        names = [name for _, name in self._within[: len(self._within) - leaving]]
        return ".".join(filter(None, [self._section, *names]))

    def _read_pairs(self, indent: int, key: str, rest: str) -> None:
        self._enter(indent, key)
        path = self._path()
        self.is_log |= path in self._keys and not self._is_in_a_record()
        self._keys.add(path)
        value, *later = LATER_KEY.split(rest)
        self._note(path, value, indent)
        parent = path if "{" in value else self._path(leaving=1)
        for name, value in zip(later[::2], later[1::2]):
            self._note(joined(parent, name), value, indent)

    def _is_in_a_record(self) -> bool:
        return self._section.endswith(".0") or any(name == "0" for _, name in self._within[:-1])

    def _note(self, path: str, value: str, indent: int) -> None:
        if "!!binary" in value:
            self._binary = (indent - 2 if self._within[-1][1] == "0" else indent), path
        elif numbers := _numbers_in(value):
            is_logged = self._is_in_a_record() and self._within[-1][1] != "0"
            self._found.append((path, numbers if len(numbers) > 1 else numbers[0], is_logged))
        elif value.strip() and path in self._keys and value.strip()[0] not in "[]{}&!|>":
            self._found.append((path, value.strip(), False))

    def _read_keyless(self, content: str) -> None:
        words = NUMBER.sub("", content)
        if words == content:
            self._header = self._header if self._rows else re.split(r"\s*[,;\t]\s*|\s+", content)
        elif not WORD.search(words) and ":" not in words:
            self._rows.append(_numbers_in(content))
        else:
            self.is_log = True
            self._found += self._prose(content)

    def _prose(self, line: str) -> Iterator[tuple[str, float, bool]]:
        """A number is named by the last word before it, and by how many others have come since."""
        word, since, end = "", 0, 0
        for number in NUMBER.finditer(line):
            words = WORD.findall(line, end, number.start())
            word, since, end = (words[-1], 1, number.end()) if words else (word, since + 1, number.end())
            name = word if word and since == 1 else joined(word, f"number{min(since, MOST_NAMED)}")
            if len(self._words) < MOST_NAMES_IN_A_LOG:
                self._words.add(name)
            yield name if name in self._words else "(numbers)", _number(number[0]), True

    def _table(self) -> Leaves:
        """Rows under a header, or that begin with a count, are records."""
        rows, path = self._rows, self._section
        width = max(map(len, rows), default=0)
        are_records = len(rows) > 1 and width > 1 and (bool(self._header) or all(row[0] % 1 == 0 for row in rows))
        is_small = not are_records and sum(map(len, rows)) <= MOST_NAMED
        names = self._header if len(self._header) == width else [f"column{index + 1}" for index in range(width)]
        for place, row in enumerate(rows, 1):
            line = joined(path, f"line{place}" if is_small and len(rows) > 1 else str(place) if len(rows) > 1 else "")
            if width > MOST_NAMED:
                yield line, row, are_records
            else:
                yield from ((joined(line, name), number, are_records) for name, number in zip(names, row))
