"""Tells from what a function computes whether it trains, and what each of its inputs is to the training."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .dataflow import Dataflow, Flow, mask_of, members
from .leaves import Leaf


class Kind(enum.Enum):
    # It takes a gradient, and returns the parameters with an update from it.
    STEP = enum.auto()
    # These two are the halves of a step.
    GRADIENT = enum.auto()
    UPDATE = enum.auto()
    OTHER = enum.auto()


class Role(enum.Enum):
    TRAINED = enum.auto()
    AVERAGE = enum.auto()
    # Weights that the loss uses and no gradient changes.
    FROZEN = enum.auto()
    STATISTICS = enum.auto()
    OPTIMIZER = enum.auto()
    RATE = enum.auto()
    GRADIENTS = enum.auto()
    KEY = enum.auto()
    NUMBER = enum.auto()
    BATCH = enum.auto()


def is_model(leaves: Iterable[Leaf]) -> bool:
    """The arrays of a batch have one length, and those of a model have many."""
    arrays = [leaf for leaf in leaves if leaf.shape]
    return all(leaf.is_float for leaf in arrays) and len({leaf.shape[0] for leaf in arrays}) > 1


def _type_of(aval: Any) -> tuple[Any, ...]:
    """All floats are alike, since a step widens state that was loaded in a narrower type."""
    dtype = getattr(aval, "dtype", None)
    return getattr(aval, "shape", None), float if dtype is not None and Leaf((), (), dtype).is_float else dtype


class Roles:
    """An input that has no role, such as a running total of the loss, may rightly differ after a restart."""

    def __init__(self, flow: Dataflow, leaves: list[Leaf]) -> None:
        self._flow, self._leaves = flow, leaves
        self._floats = mask_of(index for index, leaf in enumerate(leaves) if leaf.is_float)
        self._arguments: dict[Any, int] = defaultdict(int)
        self._by_type: dict[tuple[Any, ...], int] = defaultdict(int)
        for index, (leaf, aval) in enumerate(zip(leaves, flow.inputs)):
            self._arguments[leaf.path[0]] |= 1 << index
            self._by_type[_type_of(aval)] |= 1 << index
        # For each input, the results that may be its next value.
        self._successors: dict[int, list[Flow]] = defaultdict(list)
        self._returned = 0
        for aval, result in flow.results:
            alike = self._by_type[_type_of(aval)]
            self._returned |= result.depends_on & alike
            for index in members(result.carries & alike):
                self._successors[index].append(result)

        # `_feeding` are the inputs that the new parameters, or the gradients, depend on.
        self.kind, self._trained, self._feeding = self._recognise()
        self._frozen_models = 0
        for own in self._arguments.values():
            constant = own & self._feeding & flow.in_loss & ~self._trained
            if is_model(leaves[index] for index in members(constant)):
                self._frozen_models |= constant
        if self._moves_a_sample():
            self.kind = Kind.OTHER
        self.of: dict[int, Role] = {} if self.kind is Kind.OTHER else self._of_inputs()

    def numbers_folded_into(self, key: int) -> list[int]:
        folded = (index for keys, numbers in self._flow.folds if keys >> key & 1 for index in members(numbers))
        return sorted(
            {index for index in folded if not self._leaves[index].shape and self.of.get(index) is not Role.KEY}
        )

    def _recognise(self) -> tuple[Kind, int, int]:
        flow = self._flow
        applied = flow.applied_to & self._floats & (flow.in_loss if flow.takes_gradient else -1)
        if applied and not applied & ~self._returned:
            return Kind.STEP if flow.takes_gradient else Kind.UPDATE, applied, flow.applied_from
        if stepped := self._stepped_by_hand():
            feeding = mask_of(index for result in stepped.values() for index in members(result.depends_on))
            return Kind.STEP, mask_of(stepped), feeding
        shaped_alike = feeding = 0
        for aval, result in flow.results:
            if result.has_gradient and (alike := self._by_type[_type_of(aval)] & flow.in_loss & self._floats):
                shaped_alike, feeding = shaped_alike | alike, feeding | result.depends_on
        return Kind.GRADIENT if shaped_alike & feeding else Kind.OTHER, shaped_alike & feeding, feeding

    def _stepped_by_hand(self) -> dict[int, Flow]:
        """The inputs of the loss that come back with something of its gradient added, each with its next value."""
        stepped = {}
        for index in members(self._flow.in_loss & self._floats):
            if results := [each for each in self._successors[index] if each.has_gradient]:
                # An average of the new parameters carries them too, but depends on more.
                stepped[index] = min(
                    results, key=lambda each: (~each.keeps >> index & 1, bin(each.depends_on).count("1"))
                )
        everything = mask_of(stepped)
        # A target network is in the loss as well, and is drawn towards the one that trains.
        return {
            index: result
            for index, result in stepped.items()
            if result.keeps >> index & 1 or result.carries & everything == 1 << index
        }

    def _moves_a_sample(self) -> bool:
        """An adversarial attack or a sampler steps one bare array along a gradient, and leaves the model alone."""
        moved = [self._leaves[index] for index in members(self._trained)]
        is_bare = len(moved) == 1 and len(moved[0].path) == 1
        return is_bare and not self._flow.applied_to and bool(self._frozen_models)

    def _of_inputs(self) -> dict[int, Role]:
        trained_shapes = sorted(self._leaves[index].shape for index in members(self._trained))
        gradients = [
            own
            for own in self._arguments.values()
            if self.kind is Kind.UPDATE
            and not own & self._trained
            and sorted(self._leaves[index].shape for index in members(own)) == trained_shapes
        ]
        roles = {index: Role.GRADIENTS for own in gradients for index in members(own & self._feeding)}
        for index in range(len(self._leaves)):
            if index not in roles and (role := self._of_input(index)):
                roles[index] = role
        # One number that steers the update from outside is its rate. Among several it cannot be told.
        if len(rates := [index for index, role in roles.items() if role is Role.RATE]) > 1:
            roles.update(dict.fromkeys(rates, Role.OPTIMIZER))
        return roles

    def _of_input(self, index: int) -> Role | None:
        leaf, bit, successors = self._leaves[index], 1 << index, self._successors[index]
        feeds, is_in_loss = self._feeding & bit, self._flow.in_loss & bit
        is_with_parameters = self._arguments[leaf.path[0]] & self._trained
        if leaf.is_typed_key or (leaf.may_be_raw_key and self._flow.wrapped & bit):
            return Role.KEY
        if self._trained & bit:
            return Role.TRAINED
        if feeds and not is_in_loss:
            return self._of_input_to_update(index)
        if leaf.is_float and any(
            each.carries & self._trained and not each.keeps & self._trained for each in successors
        ):
            return Role.AVERAGE
        if not leaf.shape:
            return Role.NUMBER if feeds or (is_with_parameters and not leaf.is_float) else None
        if not feeds:
            # Batch statistics decay, where a metric's total only grows.
            decays = is_in_loss and leaf.is_float and any(not each.keeps & bit for each in successors)
            return Role.STATISTICS if decays else None
        is_state = is_with_parameters and self._returned & bit
        return Role.FROZEN if is_state or self._frozen_models & bit else Role.BATCH

    def _of_input_to_update(self, index: int) -> Role:
        leaf, bit = self._leaves[index], 1 << index
        is_returned = self._returned & bit
        if leaf.shape:
            return Role.OPTIMIZER if is_returned else Role.BATCH
        if not leaf.is_float:
            return Role.OPTIMIZER if is_returned else Role.NUMBER
        is_unchanged = all(each == Flow(bit, bit, bit) for each in self._successors[index])
        return Role.RATE if is_unchanged else Role.OPTIMIZER
