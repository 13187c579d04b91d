"""What each of the program's statements reads and writes, and how it is spelled."""

from __future__ import annotations

import ast
import functools
import tokenize
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
LOOPS = ast.For, ast.While
BLOCKS = "body", "orelse", "finalbody", "handlers", "cases"

Statement = dict[str, Any]


def statement_at(file: str, line: int) -> Statement | None:
    source = _source_of(file)
    return source.statement_at(line) if source else None


@functools.cache
def _source_of(file: str) -> Source | None:
    try:
        with tokenize.open(file) as stream:
            return Source(file, stream.read())
    except (OSError, SyntaxError, ValueError):
        return None


class Source:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.lines = file, text.split("\n")
        self.described: dict[int, Statement] = {}
        # For each line, its statement and then those that enclose it.
        self.nested: dict[int, list[Any]] = {}
        self.tree = ast.parse(text)
        self._index(self.tree, [])

    def _index(self, node: Any, around: list[Any]) -> None:
        for block in BLOCKS:
            for child in getattr(node, block, ()):
                if isinstance(child, ast.stmt):
                    for line in range(child.lineno, (child.end_lineno or child.lineno) + 1):
                        # `if done: break` counts as one statement.
                        if not (around and around[0].lineno == line):
                            self.nested[line] = [child, *around]
                self._index(child, [child, *around] if isinstance(child, ast.stmt) else around)

    def statement_at(self, line: int) -> Statement | None:
        if line not in self.nested:
            return None
        node, *around = self.nested[line]
        if id(node) not in self.described:
            self.described[id(node)] = self._describe(node, around)
        return self.described[id(node)]

    def _describe(self, node: Any, around: list[Any]) -> Statement:
        functions = [each for each in around if isinstance(each, FUNCTIONS)]
        blocks = around[: around.index(functions[0])] if functions else around
        own = list(_own_nodes(node))
        reads, writes = _names_in(own, functions)
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        return {
            "file": self.file,
            "line": node.lineno,
            "end": node.end_lineno,
            "scope": functions[0].name if functions else "",
            "kind": type(node).__name__,
            "text": "\n".join(self.lines[node.lineno - 1 : _end_of_header(node)]).strip(),
            "target": self._text(target) if target else None,
            "reads": reads,
            "writes": writes,
            "calls": [self._call(each) for each in own if isinstance(each, ast.Call)],
            "mappings": [{**found, "alike": self._alike(each)} for each in own if (found := self._mapping(each))],
            "blocks": [self._block(each, node) for each in blocks],
        }

    def _block(self, block: Any, node: Any) -> dict[str, Any]:
        is_if = isinstance(block, ast.If)
        test = ast.unparse(block.test) if is_if else None
        is_else = is_if and node.lineno > block.body[-1].end_lineno
        place = {"line": block.lineno, "end": block.end_lineno, "isLoop": isinstance(block, LOOPS)}
        return {**place, "test": f"not ({test})" if is_else else test}

    def _call(self, call: ast.Call) -> dict[str, Any]:
        given = [*((None, each) for each in call.args), *((each.arg, each.value) for each in call.keywords)]
        arguments = [
            {"keyword": keyword, "text": self._text(value), "line": value.lineno, "kind": type(value).__name__}
            for keyword, value in given
        ]
        return {"function": self._text(call.func), "line": call.lineno, "arguments": arguments}

    def _mapping(self, node: Any) -> dict[str, Any] | None:
        """A dict, or a call with keywords. `item` is its last entry that stands on one line: more can go after it."""
        if isinstance(node, ast.Dict):
            pairs = [(key, value) for key, value in zip(node.keys, node.values) if isinstance(key, ast.Constant)]
            items = [(str(key.value), _spanning(key, value)) for key, value in pairs]
        elif isinstance(node, ast.Call):
            items = [(each.arg, each) for each in node.keywords if each.arg]
        else:
            return None
        short = [item for _, item in items if item.lineno == item.end_lineno]
        spelled = {"item": self._text(short[-1]), "line": short[-1].lineno} if short else None
        function = self._text(node.func) if isinstance(node, ast.Call) else None
        return spelled and {"keys": [key for key, _ in items], "function": function, **spelled}

    def _alike(self, node: Any) -> list[dict[str, Any]]:
        """The file's other mappings with these keys and mostly these values, as when a handler makes its own save."""
        entries = _entries_of(node)
        found = []
        for other in self._by_keys.get(frozenset(entries), []) if len(entries) > 1 else []:
            shared = entries.items() & _entries_of(other).items()
            if other is not node and 2 * len(shared) > len(entries) and (mapping := self._mapping(other)):
                scopes = [each.name for each in self.nested.get(other.lineno, []) if isinstance(each, FUNCTIONS)]
                found.append({**mapping, "scope": "".join(scopes[:1])})
        return found

    @functools.cached_property
    def _by_keys(self) -> dict[frozenset[str], list[Any]]:
        groups: dict[frozenset[str], list[Any]] = {}
        for node in ast.walk(self.tree):
            if entries := _entries_of(node):
                groups.setdefault(frozenset(entries), []).append(node)
        return groups

    def _text(self, node: Any) -> str:
        """Columns count bytes."""
        lines = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        return b"\n".join([lines[0][node.col_offset :], *lines[1:]]).decode()


def _entries_of(node: Any) -> dict[str, str]:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values)
        return {str(key.value): ast.dump(value) for key, value in pairs if isinstance(key, ast.Constant)}
    return {each.arg: ast.dump(each.value) for each in node.keywords if each.arg} if isinstance(node, ast.Call) else {}


def _spanning(first: Any, last: Any) -> Any:
    ends = {"end_lineno": last.end_lineno, "end_col_offset": last.end_col_offset}
    return SimpleNamespace(lineno=first.lineno, col_offset=first.col_offset, **ends)


def _end_of_header(node: Any) -> int:
    body = getattr(node, "body", None)
    return int(max(node.lineno, body[0].lineno - 1) if body else node.end_lineno)


def _own_nodes(node: Any) -> Iterator[Any]:
    """Not those of its blocks, unless they stand on its own line."""
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and (field not in BLOCKS or getattr(child, "lineno", 0) == node.lineno):
                yield from ast.walk(child)
    if isinstance(node, ast.AugAssign):
        yield node


def _names_in(nodes: list[Any], functions: list[Any]) -> tuple[list[str], list[str]]:
    """A function's variable is `function:name`, and an attribute or a key of anything is `.name`."""
    updated = {id(each.target) for each in nodes if isinstance(each, ast.AugAssign)}
    reads, writes = set(), set()
    for node in nodes:
        if isinstance(node, ast.Name):
            scope = next((each.name for each in functions if node.id in _locals_of(each)), None)
            name = f"{scope}:{node.id}" if scope else node.id
        elif isinstance(node, ast.Attribute):
            name = f".{node.attr}"
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            name = f".{node.slice.value!s}"
        else:
            continue
        if isinstance(node.ctx, ast.Load) or id(node) in updated:
            reads.add(name)
        if not isinstance(node.ctx, ast.Load):
            writes.add(name)
    return sorted(reads), sorted(writes)


@functools.cache
def _locals_of(function: Any) -> set[str]:
    nodes = list(ast.walk(function))
    bound = {each.id for each in nodes if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load)}
    bound |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    outer = {name for each in function.body if isinstance(each, (ast.Global, ast.Nonlocal)) for name in each.names}
    return bound - outer
