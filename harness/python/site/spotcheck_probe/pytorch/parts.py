"""The parts of a program's state, each as fingerprints."""

from __future__ import annotations

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from numbers import Real
from typing import Any

from ..fingerprints import digest_of, of_generator, of_number, of_numbers
from ..plain_state import Prints, attributes_of, numbers_in, state_of_generator, with_global_generators
from ..program import is_a
from .inventory import Inventory
from .order import Places, sorted_among_themselves
from .prints import TensorPrints, bytes_of

# Keys of a parameter group that are no settings of the optimizer. Those that a scheduler adds show in the rate.
NOT_SETTINGS = {"params", "lr", "initial_lr", "max_lr", "min_lr", "swa_lr", "base_momentum", "max_momentum"}
DEEPEST = 4


class Learned:
    """The models and optimizers at one moment. `stepping` is the optimizer that is about to step, if one is."""

    def __init__(self, found: Inventory, prints: TensorPrints, stepping: Any, is_whole: bool) -> None:
        self.found, self.prints, self.stepping, self.is_whole = found, prints, stepping, is_whole
        self.places = Places(dict(found.models))
        self.optimizers = dict(found.optimizers)
        if stepping is not None and not any(each is stepping for each in self.optimizers.values()):
            self.optimizers[type(stepping).__name__] = stepping

    def weights(self) -> Prints:
        places = self.places
        trained: dict[str, list[Any]] = defaultdict(list)
        known: set[int] = set()
        for name, optimizer in self.optimizers.items():
            for parameter in places.parameters_of(optimizer):
                if id(parameter) not in known:
                    known.add(id(parameter))
                    trained[places.holders.get(id(parameter), f"{name}.params")].append(parameter)
        for name, own in trained.items():
            yield {**self._of_weights(name, places.in_order(own)), "role": "trained"}
        for name, named in places.named.items():
            own = [parameter for _, parameter in named]
            if own and not any(places.holders[id(parameter)] in trained for parameter in own):
                yield self._of_weights(name, own)
            elif frozen := [each for each in own if id(each) not in known and places.holders[id(each)] == name]:
                yield self._of_weights(f"{name}.frozen", frozen)
        yield from self._averages({tuple(parameter.shape) for own in trained.values() for parameter in own})

    def _averages(self, shapes: set[tuple[int, ...]]) -> Prints:
        """An average is often a plain list or dict of tensors, shaped as the weights are."""
        indexes = {name: index for index, name in enumerate(self.places.names.values())}
        for name, value in attributes_of(self.found.owners):
            members = list(value.values()) if is_a(value, dict) else value if is_a(value, list) else []
            if not members or not all(is_a(member, self.prints.torch.Tensor) for member in members):
                continue
            if shapes <= {tuple(member.shape) for member in members} and id(members[0]) not in self.places.holders:
                if is_a(value, dict):
                    members = [value[key] for key in sorted_among_themselves(value, indexes.__contains__, indexes.get)]
                yield self._of_weights(name, members)

    def _of_weights(self, name: str, tensors: list[Any]) -> dict[str, Any]:
        """A GAN freezes one model while the other steps, so which parameters train is known only of those that step."""
        values = self.prints.of("weights", name, tensors, self.is_whole)
        if self.stepping is None:
            return values
        stepped = {id(parameter) for group in self.stepping.param_groups for parameter in group["params"]}
        trains = [id(each) in stepped and each.requires_grad for each in tensors]
        return {**values, "layout": self.prints.layout(tensors, trains)}

    def optimizer_state(self) -> Prints:
        for name, optimizer in self.optimizers.items():
            states = [optimizer.state.get(parameter, {}) for parameter in self.places.parameters_of(optimizer)]
            states.append({key: value for key, value in optimizer.state.items() if type(key) is str})
            tensors: dict[str, list[tuple[int, Any]]] = defaultdict(list)
            plain: dict[str, list[float]] = defaultdict(list)
            for index, state in enumerate(states):
                for key, value in state.items() if is_a(state, dict) else [("state", state)]:
                    for leaf in _leaves_of(value):
                        if is_a(leaf, self.prints.torch.Tensor):
                            tensors[key].append((index, leaf))
                        elif _is_number(leaf):
                            plain[key].append(leaf)
            for key, placed in tensors.items():
                owners, own = map(list, zip(*placed))
                values = self.prints.of("optimizer", f"{name}.{key}", own, self.is_whole)
                yield {**values, "layout": self.prints.layout(own, owners)}
            yield from (of_numbers("optimizer", f"{name}.{key}", own) for key, own in plain.items())

    def settings(self) -> Prints:
        """Numbers alone, since a load fills in flags that the optimizer did not have."""
        for name, optimizer in self.optimizers.items():
            groups = self.places.groups_of(optimizer)
            cycles_momentum = any("max_momentum" in group for group in groups)
            for key in sorted({key for group in groups for key in group} - NOT_SETTINGS, key=str):
                leaves = [leaf for group in groups for leaf in _leaves_of(group.get(key))]
                if own := [float(leaf) for leaf in leaves if _is_number(leaf) or self._is_lone_number(leaf)]:
                    part = "schedule" if cycles_momentum and key in ("momentum", "betas") else "optimizer"
                    yield of_numbers(part, f"{name}.param_groups.{key}", own)

    def _is_lone_number(self, value: Any) -> bool:
        return is_a(value, self.prints.torch.Tensor) and value.numel() == 1

    def gradients(self) -> dict[str, Any]:
        summed = [each.grad for each in self.places.parameters_of(self.stepping) if each.grad is not None]
        return {**self.prints.of("other", "gradients", summed), "role": "gradients"}

    def rates(self) -> Prints:
        for name, optimizer in self.optimizers.items():
            groups = self.places.groups_of(optimizer)
            if own := [float(group["lr"]) for group in groups if group.get("lr") is not None]:
                mean = of_number("schedule", f"{name}.lr", sum(own) / len(own))
                # Stored replays hold the mean's digest. Single precision hides the rounding of a rate worked out anew.
                apart = {"whole": digest_of(array("f", own).tobytes())} if len(own) > 1 else {}
                yield {**mean, **apart, "role": "rate"}


def _leaves_of(value: Any, depth: int = 0) -> Iterator[Any]:
    if not is_a(value, (list, tuple, deque, dict)):
        yield value
    elif depth < DEEPEST:
        for member in [value[key] for key in sorted(value, key=str)] if is_a(value, dict) else value:
            yield from _leaves_of(member, depth + 1)


def _is_number(value: Any) -> bool:
    return is_a(value, Real) and type(value) is not bool


def numbers(found: Inventory) -> Prints:
    for name, scheduler in found.schedulers.items():
        yield from numbers_in("schedule", ((f"{name}.{key}", value) for key, value in vars(scheduler).items()))
    for name, scaler in found.scalers.items():
        named = ((f"{name}.{key.strip('_')}", value) for key, value in scaler.state_dict().items())
        yield from ({**each, "role": "scaler"} for each in numbers_in("other", named))
    yield from numbers_in("other", attributes_of(found.owners))


def random_states(found: Inventory) -> Prints:
    torch = found.torch
    generators = {"torch": torch.default_generator, **with_global_generators(found.generators)}
    if torch.cuda.is_initialized():
        generators["torch.cuda"] = torch.cuda.default_generators[torch.cuda.current_device()]
    for name, generator in generators.items():
        if is_a(generator, torch.Generator):
            yield of_generator(name, bytes_of(generator.get_state()))
        else:
            yield from state_of_generator(name, generator)
