"""The parts of a program's state, each as fingerprints."""

from __future__ import annotations

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .inventory import Inventory, is_a, variables
from .prints import TensorPrints, bytes_of, of_bytes, of_number

Prints = Iterator[dict[str, Any]]
# Larger integers are hashes and times, or do not fit a float.
LARGEST_COUNT = 2**50


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def weights(found: Inventory, optimizers: dict[str, Any], prints: TensorPrints) -> Prints:
    models = {name: list(model.parameters()) for name, model in found.models.items()}
    holders = {id(parameter): name for name, own in reversed(models.items()) for parameter in own}
    trained: dict[str, list[Any]] = defaultdict(list)
    for name, optimizer in optimizers.items():
        for parameter in parameters_of(optimizer):
            trained[holders.get(id(parameter), f"{name}.params")].append(parameter)
    for name, own in trained.items():
        yield {**prints.of("weights", name, own), "role": "trained"}
    for name, own in models.items():
        if own and not any(holders[id(parameter)] in trained for parameter in own):
            yield prints.of("weights", name, own)
    # An average is often a plain list or dict of tensors, shaped as the weights are.
    shapes = {tuple(parameter.shape) for own in trained.values() for parameter in own}
    for name, value in _attributes_of(found):
        members = list(value.values()) if is_a(value, dict) else value if is_a(value, list) else []
        are_tensors = members and all(is_a(member, found.torch.Tensor) for member in members)
        if are_tensors and shapes <= {tuple(member.shape) for member in members} and id(members[0]) not in holders:
            yield prints.of("weights", name, members)


def saved_buffers_of(model: Any) -> list[Any]:
    return [
        buffer
        for module in model.modules()
        for name, buffer in module._buffers.items()
        if buffer is not None and name not in module._non_persistent_buffers_set
    ]


def optimizer_state(optimizers: dict[str, Any], prints: TensorPrints) -> Prints:
    for name, optimizer in optimizers.items():
        slots: dict[str, list[Any]] = defaultdict(list)
        for parameter in parameters_of(optimizer):
            for key, value in optimizer.state.get(parameter, {}).items():
                if is_a(value, prints.torch.Tensor):
                    slots[key].append(value)
        yield from (prints.of("optimizer", f"{name}.{key}", tensors) for key, tensors in slots.items())


def gradients(optimizer: Any, prints: TensorPrints) -> dict[str, Any]:
    summed = [parameter.grad for parameter in parameters_of(optimizer) if parameter.grad is not None]
    return {**prints.of("other", "gradients", summed), "role": "gradients"}


def rates(optimizers: dict[str, Any]) -> Prints:
    for name, optimizer in optimizers.items():
        if "lr" in optimizer.param_groups[0] and optimizer.param_groups[0]["lr"] is not None:
            rate = sum(float(group["lr"]) for group in optimizer.param_groups) / len(optimizer.param_groups)
            yield {**of_number("schedule", f"{name}.lr", rate), "role": "rate"}


def numbers(found: Inventory) -> Prints:
    for name, scheduler in found.schedulers.items():
        yield from _numbers_in("schedule", ((f"{name}.{key}", value) for key, value in vars(scheduler).items()))
    for name, scaler in found.scalers.items():
        yield from _numbers_in("other", ((f"{name}.{key.strip('_')}", v) for key, v in scaler.state_dict().items()))
    yield from _numbers_in("other", _attributes_of(found))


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


def random_states(found: Inventory) -> Prints:
    torch = found.torch
    generators = {"torch": torch.default_generator, "random": random, **found.generators}
    if "numpy.random" in sys.modules:
        generators["numpy.random"] = sys.modules["numpy.random"]
    if torch.cuda.is_initialized():
        generators["torch.cuda"] = torch.cuda.default_generators[torch.cuda.current_device()]
    for name, generator in generators.items():
        if is_a(generator, torch.Generator):
            yield _of_random(name, bytes_of(generator.get_state()), len(generator.get_state()))
        elif hasattr(generator, "bit_generator") and not hasattr(generator, "get_state"):
            yield of_bytes("random", name, repr(generator.bit_generator.state).encode())
        elif hasattr(generator, "get_state"):
            _, words, *rest = generator.get_state()
            yield _of_random(name, words.tobytes() + repr(rest).encode(), len(words))
        elif not is_a(generator, random.SystemRandom):
            words = generator.getstate()[1]
            yield _of_random(name, repr(words).encode(), len(words))


def _of_random(name: str, state: bytes, length: int) -> dict[str, Any]:
    """It has moved on since it was saved, so a checkpoint can only be seen to hold one of the same length."""
    return {**of_bytes("random", name, state), "marks": [f"{length} whole numbers"]}


def _attributes_of(found: Inventory) -> Iterator[tuple[str, Any]]:
    for name, owner in found.owners.items():
        yield from ((f"{name}.{key}", value) for key, value in list(vars(owner).items()))


def _numbers_in(part: str, named: Iterator[tuple[str, Any]]) -> Prints:
    for name, value in named:
        if type(value) in (int, float) and "._" not in name:
            yield of_number(part, name, value)
