"""The state inside PyTorch's objects, tensor by tensor, with what their `state_dict` leaves out."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from spotcheck_probe.program import is_a, is_users_object

from .places import Place
from .values import is_array, is_number, library


def is_module(value: Any) -> bool:
    return is_a(value, library("torch", "nn", "Module")) and "_modules" in vars(value)


def _is_optimizer(value: Any) -> bool:
    """A wrapper only forwards to the one that has the state."""
    return is_a(value, library("torch", "optim", "Optimizer")) and "param_groups" in vars(value)


def _is_scheduler(value: Any) -> bool:
    return is_a(value, library("torch", "optim", "lr_scheduler", "LRScheduler"))


def _is_scaler(value: Any) -> bool:
    return is_a(value, library("torch", "amp", "GradScaler"))


def is_loader(value: Any) -> bool:
    return is_a(value, library("torch", "utils", "data", "DataLoader"))


def has_state(value: Any) -> bool:
    return is_module(value) or _is_optimizer(value) or _is_scheduler(value) or _is_scaler(value)


def has_state_dict(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def outermost_of(objects: list[Any]) -> list[Any]:
    children = {id(child) for each in objects if is_module(each) for child in each._modules.values()}
    return [each for each in objects if id(each) not in children]


def places_in(objects: list[Place], names: dict[int, str]) -> Iterator[Place]:
    """`names` has the program's name for each object, and gains those of the parameters."""
    seen: set[int] = set()
    for place in sorted(objects, key=lambda each: not is_module(each.value)):
        place.owner = place.name
        if is_module(place.value):
            yield from _in_module(place, seen, names)
        elif _is_optimizer(place.value):
            yield from _in_optimizer(place, names)
        else:
            kind = "schedule" if _is_scheduler(place.value) else "scaler"
            members = vars(place.value).items()
            yield from (place.attribute(key, value, kind) for key, value in members if _is_counted(key, value))


def _is_counted(key: str, value: Any) -> bool:
    """A scaler makes its tensors at first use, from numbers that a load sets."""
    return key in ("_scale", "_growth_tracker") or (not key.startswith("_") and (is_number(value) or is_array(value)))


def _in_module(place: Place, seen: set[int], names: dict[int, str]) -> Iterator[Place]:
    module = place.value
    if id(module) in seen:
        return
    seen.add(id(module))
    for key, parameter in module._parameters.items():
        if parameter is not None and id(parameter) not in seen:
            seen.add(id(parameter))
            yield (own := place.attribute(key, parameter, "parameter"))
            yield own.attribute("requires_grad", parameter.requires_grad, "trains")
            names[id(parameter)] = own.name
    for key, buffer in module._buffers.items():
        yield place.attribute(key, buffer, "unsaved buffer" if key in module._non_persistent_buffers_set else "buffer")
    yield place.attribute("training", module.training, "mode")
    is_users = is_users_object(module)
    for key, value in vars(module).items():
        if key not in _attributes_of_any_module() and (is_users or type(value) is float or is_array(value)):
            yield Place(f"{place.name}.{key}", value, place, key, True, depth=place.depth + 1)
    for key, child in module._modules.items():
        if child is not None:
            yield from _in_module(place.attribute(key, child), seen, names)


@functools.cache
def _attributes_of_any_module() -> set[str]:
    return set(vars(library("torch", "nn", "Module")()))


def _in_optimizer(place: Place, names: dict[int, str]) -> Iterator[Place]:
    optimizer = place.value
    state = place.attribute("state", optimizer.state, "optimizer state")
    groups = place.attribute("param_groups", optimizer.param_groups)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    # Tensors that the program no longer holds by any name, as after a load that made new ones.
    yield place.attribute("strays", sum(id(each) not in names for each in parameters), "strays")
    for index, parameter in enumerate(parameters):
        label = f"[{names.get(id(parameter), str(index)).rpartition(':')[2]}]"
        own = optimizer.state.get(parameter)
        yield (of_parameter := state.item(parameter, own, "part", label))
        for key, value in own.items() if is_a(own, dict) else ():
            yield of_parameter.item(key, value, "optimizer state", f".{key}")
    for index, group in enumerate(optimizer.param_groups):
        own = groups.item(index, group)
        for key, value in group.items():
            if key != "params" and type(value) is not bool and (is_number(value) or is_a(value, tuple)):
                yield own.item(key, value, "rate" if key.endswith("lr") else "setting")


def loader_in(value: Any, names: dict[int, str]) -> dict[str, Any] | None:
    """Of a loader that is about to begin an epoch, or of the iterator that it made."""
    if is_loader(value):
        samplers = _samplers_in(value._index_sampler)
        return {
            "name": names.get(id(value)),
            "dataset": id(value.dataset),
            "workers": value.num_workers,
            "keepsWorkers": bool(value.persistent_workers),
            "isShuffled": any("Random" in type(each).__name__ for each in samplers),
            "hasGenerator": any(getattr(each, "generator", None) for each in [value, *samplers]),
        }
    if not hasattr(value, "_num_yielded"):
        return None
    # Accelerate skips in the sampler, so the iterator never counts those batches.
    skipped = sum(getattr(each, "skip_batches", 0) for each in _samplers_in(value._index_sampler))
    return {"taken": value._num_yielded + skipped, "dataset": id(value._dataset)}


def _samplers_in(sampler: Any) -> list[Any]:
    inner = getattr(sampler, "batch_sampler", getattr(sampler, "sampler", None))
    return [sampler] if inner is None else [sampler, *_samplers_in(inner)]
