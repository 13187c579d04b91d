"""Gathers a call's arrays into named groups, of which each has one fingerprint."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .leaves import Leaf, Path, common_start, order_of, written
from .roles import Kind, Role

# With more groups of one role than this, each argument's are one group, so that a history stays small.
MOST_GROUPS = 32
# What sets a group apart from the parameters, where both are spread over one object.
SUFFIXES = {Role.STATISTICS: "buffers", Role.FROZEN: "frozen", Role.AVERAGE: "average", Role.OPTIMIZER: "optimizer"}


class Group(NamedTuple):
    name: str
    role: Role
    # Places among the plan's leaves.
    places: list[int]


@dataclass
class Plan:
    """What is known of every call that a function was traced for."""

    kind: Kind
    leaves: list[Leaf]
    groups: list[Group] = field(default_factory=list)
    # For a key's place, those of the numbers that are folded into it.
    folded: dict[int, list[int]] = field(default_factory=dict)

    def places_of(self, *roles: Role) -> list[int]:
        return [place for group in self.groups if group.role in roles for place in group.places]

    def shapes_of(self, *roles: Role) -> Counter[tuple[int, ...]]:
        return Counter(self.leaves[place].shape for place in self.places_of(*roles))


def groups_of(leaves: list[Leaf], roles: dict[int, Role]) -> list[Group]:
    """In the order of their paths, since a load may give a dict where the program had a dataclass."""
    placed: dict[Role, list[int]] = defaultdict(list)
    for place in sorted(roles, key=lambda place: order_of(leaves[place].path)):
        placed[roles[place]].append(place)
    roots = _by_argument(leaves, placed[Role.TRAINED])
    tails = {leaves[place].path[len(root) :] for root, own in roots.items() for place in own}

    groups: list[Group] = []
    for role in Role:
        if role in (Role.OPTIMIZER, Role.AVERAGE):
            found = _by(leaves, placed[role], lambda path: _without_tail(path, tails))
        elif role in (Role.KEY, Role.NUMBER, Role.RATE):
            found = _by(leaves, placed[role], lambda path: path)
        else:
            found = _by_argument(leaves, placed[role])
        if len(found) > MOST_GROUPS:
            found = _by_argument(leaves, placed[role])
        for root, own in found.items():
            name = written(root)
            is_taken = any(group.name == name for group in groups)
            groups.append(Group(f"{name}.{SUFFIXES.get(role, role.name.lower())}" if is_taken else name, role, own))
    return groups


def _by(leaves: list[Leaf], places: list[int], root_of: Callable[[Path], Path]) -> dict[Path, list[int]]:
    found: dict[Path, list[int]] = defaultdict(list)
    for place in places:
        found[root_of(leaves[place].path)].append(place)
    return found


def _by_argument(leaves: list[Leaf], places: list[int]) -> dict[Path, list[int]]:
    """Each argument's places, under the shortest path that leads to no more leaves than their common one does."""
    found = {}
    for own in _by(leaves, places, lambda path: path[:1]).values():
        root = common_start(leaves[place].path for place in own)
        while len(root) > 1 and _count_under(root[:-1], leaves) == _count_under(root, leaves):
            root = root[:-1]
        found[root] = own
    return found


def _count_under(root: Path, leaves: list[Leaf]) -> int:
    return sum(leaf.path[: len(root)] == root for leaf in leaves)


def _without_tail(path: Path, tails: set[Path]) -> Path:
    """Moments and averages are trees like the parameters', so `opt_state[0].mu.dense.bias` is of `opt_state[0].mu`."""
    return next((path[:length] for length in range(1, len(path)) if path[length:] in tails), path)
