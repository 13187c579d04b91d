"""Works out the plan of a call: of a compiled function from its jaxpr, and of an eager one from its arguments."""

from __future__ import annotations

import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

import jax

from ..program import is_from_signal_handler
from .dataflow import Dataflow
from .keras_state import keras_groups
from .leaves import Leaf, argument_names, is_array, is_traced, leaf_of, paths_in
from .plans import Plan, groups_of
from .prints import Held, one_replica
from .roles import Kind, Role, Roles, is_model

# A function with no static argument that did not train in so many calls never will, and tracing it takes time.
CALLS_TO_SETTLE = 8

_plans: weakref.WeakKeyDictionary[Any, Plan] = weakref.WeakKeyDictionary()


class Call(NamedTuple):
    function: str
    plan: Plan
    # One for each of the plan's leaves.
    values: list[Any]

    def held(self, places: list[int]) -> list[Held]:
        return [Held(self.plan.leaves[place], self.values[place]) for place in places]

    def state(self, places: list[int]) -> list[Held]:
        return [one_replica(*each) for each in self.held(places)]


def _listed(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, (int, str)) else list(given)


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", "step"))


class Compiled:
    """A function under `jit` or `pmap`. JAX keeps its traces, so asking for one runs the function no more often."""

    def __init__(self, function: Any, traceable: Any, static_numbers: Any, static_names: Any, axes: Any = None) -> None:
        self._function, self._traceable, self._axes = function, traceable, axes
        self._static_numbers, self._static_names = _listed(static_numbers), _listed(static_names)
        # What its calls do, once one has been seen. With a static argument, some may train and others not.
        self.kind: Kind | None = None
        # Between a watched job's saves, each of its calls is taken for a step.
        self.is_only_counted = False
        self._idle_calls = 0
        self._idle: Plan | None = None

    def call_with(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Call | None:
        """Nothing, if the call is itself being traced, as a part of another function."""
        has_static = bool(self._static_numbers or self._static_names)
        if self._idle and self._idle_calls >= CALLS_TO_SETTLE and not has_static:
            return Call(_name_of(self._function), self._idle, [])
        dynamic = self._dynamic(arguments, named) if has_static else None
        try:
            values = jax.tree_util.tree_leaves(
                (arguments, named) if dynamic is None else [each for _, each, _ in dynamic]
            )
            if any(map(is_traced, values)) or jax.config.jax_disable_jit:
                return None
            jaxpr = self._traceable.trace(*arguments, **named).jaxpr
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            # The program's own call is about to raise this, with the traceback that its author expects.
            return None
        if (plan := _plans.get(jaxpr)) is None:
            plan = _plans[jaxpr] = self._plan(jaxpr.jaxpr, dynamic or self._dynamic(arguments, named))
        self.kind = plan.kind if self.kind in (None, Kind.OTHER) else self.kind
        self._idle, self._idle_calls = (plan, self._idle_calls + 1) if plan.kind is Kind.OTHER else (None, 0)
        return Call(_name_of(self._function), plan, values)

    def _dynamic(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[tuple[str, Any, bool]]:
        """In the order of the jaxpr's inputs, each with its name and whether `pmap` spreads its first axis."""
        count = len(arguments)
        numbers = {number + count if number < 0 else number for number in self._static_numbers}
        names = argument_names(self._function, max([count, *(number + 1 for number in numbers)]))
        static = {*self._static_names, *(names[number] for number in numbers)}
        axes = self._axes if isinstance(self._axes, (tuple, list)) else [self._axes] * count
        return [
            *((name, each, axis == 0) for name, each, axis in zip(names, arguments, axes) if name not in static),
            *((name, named[name], self._axes is not None) for name in sorted(named) if name not in static),
        ]

    def _plan(self, jaxpr: Any, dynamic: list[tuple[str, Any, bool]]) -> Plan:
        paths = [(path, is_spread) for name, each, is_spread in dynamic for path in paths_in(name, each)]
        avals = [each.aval for each in jaxpr.invars]
        if len(paths) != len(avals) or not all(type(each).__name__ == "ShapedArray" for each in avals):
            # A function that is given mutable references does not return its new state.
            return Plan(Kind.OTHER, [])
        leaves = [
            Leaf(path, tuple(aval.shape[is_spread:]), aval.dtype, is_spread)
            for (path, is_spread), aval in zip(paths, avals)
        ]
        roles = Roles(Dataflow(jaxpr), leaves)
        if roles.kind is Kind.OTHER:
            return Plan(Kind.OTHER, leaves)
        groups = (roles.kind is Kind.STEP and keras_groups(leaves, roles.of)) or groups_of(leaves, roles.of)
        keys = [place for place, role in roles.of.items() if role is Role.KEY]
        return Plan(roles.kind, leaves, groups, {key: roles.numbers_folded_into(key) for key in keys})


def eager_gradient(function: Any, numbers: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> Call | None:
    """Of a function from `jax.grad`, which differentiates by the arguments with these numbers."""
    try:
        if any(map(is_traced, jax.tree_util.tree_leaves((arguments, named)))):
            return None
    except Exception:
        # JAX hands on the other arguments as they are, so they need not be trees.
        return None
    names = argument_names(function, len(arguments))
    leaves, values = _arrays_of({**dict(zip(names, arguments)), **named})
    differentiated = {name for index, name in enumerate(names) if {index, index - len(names)} & set(_listed(numbers))}
    models = {name for name in [*names, *named] if is_model(leaf for leaf in leaves if leaf.path[0] == name)}
    roles = {place: role for place, leaf in enumerate(leaves) if (role := _eager_role(leaf, differentiated, models))}
    return Call(_name_of(function), Plan(Kind.GRADIENT, leaves, groups_of(leaves, roles)), values)


def _eager_role(leaf: Leaf, differentiated: Collection[str], models: Collection[str]) -> Role | None:
    if leaf.is_typed_key or (leaf.may_be_raw_key and len(leaf.shape) == 1):
        return Role.KEY
    if leaf.path[0] in differentiated:
        return Role.TRAINED
    return Role.BATCH if leaf.shape and leaf.path[0] not in models else None


def eager_update(gradients: Any, state: Any, parameters: Any) -> Call | None:
    """Of an Optax transformation. The trees have their usual names, since the caller's may differ in a restart."""
    trees = {"params": parameters, "opt_state": state, "gradients": gradients}
    if any(map(is_traced, jax.tree_util.tree_leaves(trees))):
        return None
    leaves, values = _arrays_of(trees)
    by_name = {"params": Role.TRAINED, "opt_state": Role.OPTIMIZER, "gradients": Role.GRADIENTS}
    roles = {
        place: Role.KEY if leaf.is_typed_key else by_name[str(leaf.path[0])]
        for place, leaf in enumerate(leaves)
        if leaf.dtype != jax.dtypes.float0
    }
    is_update = Role.TRAINED in roles.values()
    return Call("update", Plan(Kind.UPDATE, leaves, groups_of(leaves, roles)), values) if is_update else None


def _arrays_of(trees: dict[str, Any]) -> tuple[list[Leaf], list[Any]]:
    arrays = [
        (leaf_of(path, value), value)
        for name, tree in trees.items()
        for path, value in zip(paths_in(name, tree), jax.tree_util.tree_leaves(tree))
        if is_array(value)
    ]
    return [leaf for leaf, _ in arrays], [value for _, value in arrays]
