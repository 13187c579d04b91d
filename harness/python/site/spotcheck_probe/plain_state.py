"""The state that belongs to no framework: Python's and NumPy's generators, counters, and numbers on objects."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .fingerprints import Fingerprint, of_bytes, of_generator, of_number
from .program import is_a, variables

Prints = Iterator[Fingerprint]
# Larger integers are hashes and times, or do not fit a float.
LARGEST_COUNT = 2**50


class Counters:
    """The program's integer variables. One that has never moved is a setting, or says where the run began."""

    def __init__(self) -> None:
        self.first: dict[str, int] | None = None
        self.moved: set[str] = set()

    def prints(self) -> Prints:
        now = {name: value for name, value in variables() if type(value) is int and abs(value) < LARGEST_COUNT}
        if self.first is None:
            # A restart cannot know yet which will move.
            self.first = shown = now
        else:
            self.moved.update(name for name, value in now.items() if self.first.get(name) != value)
            shown = {name: value for name, value in now.items() if name in self.moved}
        return (of_number("other", name, value) for name, value in shown.items())


def generator_classes() -> tuple[type, ...]:
    numpy_random = sys.modules.get("numpy.random")
    return (random.Random, *((numpy_random.Generator, numpy_random.RandomState) if numpy_random else ()))


def with_global_generators(own: Mapping[str, Any]) -> dict[str, Any]:
    of_numpy = {"numpy.random": sys.modules["numpy.random"]} if "numpy.random" in sys.modules else {}
    return {"random": random, **own, **of_numpy}


def state_of_generator(name: str, generator: Any) -> Prints:
    """Of Python's or NumPy's. One that draws from the system has no state."""
    if hasattr(generator, "bit_generator") and not hasattr(generator, "get_state"):
        yield of_bytes("random", name, repr(generator.bit_generator.state).encode())
    elif hasattr(generator, "get_state"):
        _, words, *rest = generator.get_state()
        yield of_generator(name, words.tobytes() + repr(rest).encode())
    elif not is_a(generator, random.SystemRandom):
        words = generator.getstate()[1]
        yield of_generator(name, repr(words).encode())


def attributes_of(owners: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, owner in owners.items():
        yield from ((f"{name}.{key}", value) for key, value in list(vars(owner).items()))


def numbers_in(part: str, named: Iterator[tuple[str, Any]]) -> Prints:
    for name, value in named:
        if type(value) in (int, float) and "._" not in name:
            yield of_number(part, name, value)
