"""Reads from a jaxpr how each of a function's results depends on its inputs. A set of inputs is a mask of bits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# The name scope that `optax.apply_updates` is given, by which its additions are known in a jaxpr.
APPLYING_UPDATES = "spotcheck_apply_updates"

# These give each number of an operand back in its place, at most with something added to it.
KEEPING = {
    *("add", "add_any", "sub", "select_n", "convert_element_type", "reduce_precision", "copy", "copy_p", "name"),
    *("reshape", "squeeze", "broadcast_in_dim", "stop_gradient", "optimization_barrier"),
    *("sharding_constraint", "reshard", "device_put", "pvary", "pbroadcast"),
}
SCALING = {"mul", "div", "neg", "psum", "psum_invariant"}


class Flow(NamedTuple):
    """How one value came about."""

    depends_on: int = 0
    # The inputs that it is a weighted sum of, number by number, as a moving average is of its former self.
    carries: int = 0
    # Those among them whose weight is one, as with a parameter that an update was added to.
    keeps: int = 0
    has_gradient: bool = False


def members(inputs: int) -> Iterator[int]:
    while inputs:
        lowest = inputs & -inputs
        yield lowest.bit_length() - 1
        inputs ^= lowest


def mask_of(indexes: Iterable[int]) -> int:
    return sum(1 << index for index in set(indexes))


def _joined(flows: Iterable[Flow]) -> Flow:
    depends_on = carries = keeps = 0
    has_gradient = False
    for each in flows:
        depends_on, carries, keeps = depends_on | each.depends_on, carries | each.carries, keeps | each.keeps
        has_gradient |= each.has_gradient
    return Flow(depends_on, carries, keeps, has_gradient)


def _size_of(variable: Any) -> int:
    return int(math.prod(getattr(variable.aval, "shape", ())))


class Dataflow:
    """A loop's body is read once, so that a scan over many steps looks like one step."""

    def __init__(self, jaxpr: Any) -> None:
        self.inputs: list[Any] = [each.aval for each in jaxpr.invars]
        self.takes_gradient = False
        # The inputs that a differentiated function is computed from.
        self.in_loss = 0
        # Those that Optax adds updates to, and those that the sums depend on.
        self.applied_to = self.applied_from = 0
        # Those that are used as the raw data of a key.
        self.wrapped = 0
        # For each `fold_in`, what its key and its number depend on.
        self.folds: set[tuple[int, int]] = set()
        flows = self._through(jaxpr, [Flow(1 << at, 1 << at, 1 << at) for at in range(len(self.inputs))], "")
        self.results: list[tuple[Any, Flow]] = [(each.aval, flow) for each, flow in zip(jaxpr.outvars, flows)]

    def _through(self, jaxpr: Any, given: list[Flow], outer_scope: str) -> list[Flow]:
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        # A literal cannot be hashed.
        known = {id(variable): flow for variable, flow in zip(jaxpr.invars, given)}
        for equation in jaxpr.eqns:
            operands = [known.get(id(each), Flow()) for each in equation.invars]
            flows = self._of(equation, operands, f"{outer_scope}/{equation.source_info.name_stack}")
            known.update(zip(map(id, equation.outvars), flows))
        return [known.get(id(each), Flow()) for each in jaxpr.outvars]

    def _of(self, equation: Any, operands: list[Flow], scope: str) -> list[Flow]:
        """JAX notes in each equation's scope whether it belongs to a forward pass, `jvp`, or a backward one."""
        name, together, count = equation.primitive.name, _joined(operands), len(equation.outvars)
        if "transpose(" in scope:
            self.takes_gradient = True
            return [Flow(together.depends_on, has_gradient=True)] * count
        if bodies := _bodies_of(equation):
            skipped = len(operands) - len(getattr(bodies[0], "jaxpr", bodies[0]).invars)
            choice = Flow(_joined(operands[:skipped]).depends_on)
            results = [self._through(body, operands[skipped:], scope) for body in bodies]
            return [_joined([choice, *each]) for each in zip(*results)]
        self._note(name, operands, together, scope)
        if name not in KEEPING and name not in SCALING:
            return [Flow(together.depends_on, has_gradient=together.has_gradient)] * count
        if count > 1:
            return operands if count == len(operands) else [together] * count
        # What is chosen by whether the gradients are finite does not hold them.
        first = int(name == "select_n")
        size = _size_of(equation.outvars[0])
        alike = _joined(flow for flow, each in zip(operands[first:], equation.invars[first:]) if _size_of(each) == size)
        has_gradient = any(flow.has_gradient for flow in operands[first:])
        return [Flow(together.depends_on, alike.carries, alike.keeps if name in KEEPING else 0, has_gradient)]

    def _note(self, name: str, operands: list[Flow], together: Flow, scope: str) -> None:
        if "jvp(" in scope:
            self.in_loss |= together.depends_on
        if name == "add" and APPLYING_UPDATES in scope:
            self.applied_to |= operands[0].keeps
            self.applied_from |= together.depends_on
        elif name == "random_wrap":
            self.wrapped |= together.depends_on
        elif name == "random_fold_in":
            self.folds.add((operands[0].depends_on, operands[1].depends_on))


def _bodies_of(equation: Any) -> list[Any]:
    """The jaxprs that give an equation's results from its last operands. A `cond` has one for each branch."""
    own = equation.params
    bodies = own.get("branches") or [own[key] for key in ("body_jaxpr", "call_jaxpr", "jaxpr") if key in own][:1]
    bare = [getattr(body, "jaxpr", body) for body in bodies]
    fits = all(
        hasattr(body, "eqns")
        and len(body.invars) <= len(equation.invars)
        and len(body.outvars) == len(equation.outvars)
        for body in bare
    )
    return list(bodies) if fits else []
