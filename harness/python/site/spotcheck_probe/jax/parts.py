"""The parts of a JAX program's state, each as fingerprints."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..plain_state import Prints, generator_classes, numbers_in, state_of_generator, with_global_generators
from ..program import is_a
from . import prints
from .calls import Call
from .leaves import is_readable, leaf_of
from .roles import Role

# The part and the role that the history gives each kind of array. The judge takes weights that have no role for
# learned ones if they change, and for frozen ones if they do not.
ARRAYS = {
    Role.TRAINED: ("weights", {"role": "trained"}),
    Role.AVERAGE: ("weights", {}),
    Role.FROZEN: ("weights", {}),
    Role.STATISTICS: ("weights", {"role": "buffers"}),
    Role.OPTIMIZER: ("optimizer", {}),
    Role.GRADIENTS: ("other", {"role": "gradients"}),
}
SCALARS = {Role.RATE: ("schedule", {"role": "rate"}), Role.NUMBER: ("other", {})}


def of_call(call: Call, roles: Collection[Role], variables: dict[str, Any], is_whole: bool, totals: bool) -> Prints:
    for name, role, places in call.plan.groups:
        if role not in roles:
            continue
        if role in ARRAYS:
            part, notes = ARRAYS[role]
            is_loaded = role is not Role.GRADIENTS
            yield {**prints.of_arrays(part, name, call.state(places), is_whole and is_loaded, totals), **notes}
        elif role in SCALARS:
            part, notes = SCALARS[role]
            yield {**prints.of_scalars(part, name, call.state(places)), **notes}
        elif role is Role.KEY:
            # A step's `key` is often one that was split from the program's.
            is_another = variables.get(name, call.values[places[0]]) is not call.values[places[0]]
            folded = [number for place in places for number in call.plan.folded.get(place, [])]
            own = f"{call.function}({name})" if is_another else name
            yield prints.of_keys(own, call.held(places), call.state(folded))


def random_states(variables: dict[str, Any]) -> Prints:
    for name, value in variables.items():
        # A key that was loaded from a pickle may be NumPy's array.
        if is_readable(value):
            leaf = leaf_of((name,), value)
            if leaf.is_typed_key or (leaf.may_be_raw_key and len(leaf.shape) == 1):
                yield prints.of_keys(name, [prints.Held(leaf, value)], [])
    classes = generator_classes()
    own = {name: value for name, value in variables.items() if is_a(value, classes)}
    for name, generator in with_global_generators(own).items():
        yield from state_of_generator(name, generator)


def numbers_on_objects(variables: dict[str, Any]) -> Prints:
    return numbers_in("other", ((name, value) for name, value in variables.items() if "." in name))
