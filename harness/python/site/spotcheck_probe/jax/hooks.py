"""Stands in for `jit`, `pmap`, `grad` and Optax's updates, and tells a listener of each call before it is made."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any, Protocol

import jax

from .calls import Compiled
from .dataflow import APPLYING_UPDATES
from .replacing import replace_everywhere

Arguments = tuple[Any, ...]
Named = dict[str, Any]


class Listener(Protocol):
    def before_compiled(self, compiled: Compiled, arguments: Arguments, named: Named) -> Callable[[Any], None] | None:
        """What it returns is given the call's result."""

    def before_gradient(self, function: Any, numbers: Any, arguments: Arguments, named: Named) -> None: ...

    def before_optimizer(self, gradients: Any, state: Any, parameters: Any) -> None: ...


class StepCounter(Protocol):
    steps: int
    # The step at which the listener is next told of a call.
    due: float


# cloudpickle copies a function with all that it closes over, so the stand-ins reach this only through the three
# functions that tell of a call, which are pickled by name.
listeners: list[Listener] = []
step_counters: list[StepCounter] = []
_jit = jax.jit


def _call(compiled: Compiled, function: Any, arguments: Arguments, named: Named) -> Any:
    after = listeners[0].before_compiled(compiled, arguments, named) if listeners else None
    result = function(*arguments, **named)
    if after:
        after(result)
    return result


def _tell_of_gradient(function: Any, numbers: Any, arguments: Arguments, named: Named) -> None:
    for listener in listeners:
        listener.before_gradient(function, numbers, arguments, named)


def _tell_of_optimizer(updates: Any = None, state: Any = None, params: Any = None, /, *_: Any, **named: Any) -> None:
    for listener in listeners:
        listener.before_optimizer(named.get("updates", updates), named.get("state", state), named.get("params", params))


class Jitted:
    """It has all the attributes of the function that `jax.jit` made."""

    def __init__(self, jitted: Any, function: Any, static_numbers: Any, static_names: Any) -> None:
        # `jax.stages.Wrapped` looks for its two methods without asking `__getattr__`.
        methods = {name: getattr(jitted, name) for name in ("lower", "trace") if hasattr(jitted, name)}
        vars(self).update(vars(jitted), **methods)
        self._spotcheck_jitted = jitted
        self._spotcheck_compiled = Compiled(function, jitted, static_numbers, static_names)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        compiled = self._spotcheck_compiled
        # Telling the listener of each step would cost a fast loop a tenth of its time.
        if compiled.is_only_counted and (counter := step_counters[0]).steps + 1 < counter.due:
            counter.steps += 1
            return self._spotcheck_jitted(*arguments, **named)
        return _call(compiled, self._spotcheck_jitted, arguments, named)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_spotcheck_jitted"), name)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return repr(self._spotcheck_jitted)

    def __reduce__(self) -> Any:
        """A pickle holds JAX's own function, so that it loads where there is no probe."""
        return operator.getitem, ((self._spotcheck_jitted,), 0)


@functools.wraps(_jit)
def jit(*arguments: Any, **named: Any) -> Any:
    jitted = _jit(*arguments, **named)
    if not arguments and "fun" not in named:
        return functools.partial(jit, **named)
    function = arguments[0] if arguments else named["fun"]
    return Jitted(jitted, function, named.get("static_argnums"), named.get("static_argnames"))


def _adopt(jitted: Any) -> Any:
    """For a function that a library jitted before the probe was there. Only JAX's own notes say what is static."""
    function, info = getattr(jitted, "__wrapped__", None), getattr(jitted, "_jit_info", None)
    if function is None or info is None or str(getattr(function, "__module__", "")).startswith("jax."):
        return jitted
    return Jitted(jitted, function, info.static_argnums, info.static_argnames)


def _watch_pmap(original: Any) -> Any:
    @functools.wraps(original)
    def pmap(fun: Any, *options: Any, **settings: Any) -> Any:
        mapped = original(fun, *options, **settings)
        static = settings.get("static_broadcasted_argnums", ())
        # Only `jit` gives a jaxpr. This one is never run, and shares its trace of the function with `mapped`.
        compiled = Compiled(fun, _jit(mapped, static_argnums=static), static, None, settings.get("in_axes", 0))

        @functools.wraps(mapped)
        def watched(*arguments: Any, **named: Any) -> Any:
            return _call(compiled, mapped, arguments, named)

        return watched

    return pmap


def _watch_grad(original: Any) -> Any:
    @functools.wraps(original)
    def grad(fun: Any, argnums: Any = 0, *options: Any, **settings: Any) -> Any:
        differentiated = original(fun, argnums, *options, **settings)

        @functools.wraps(differentiated)
        def watched(*arguments: Any, **named: Any) -> Any:
            _tell_of_gradient(fun, argnums, arguments, named)
            return differentiated(*arguments, **named)

        return watched

    return grad


def watch_jax() -> None:
    """It makes no array and asks for no device, so the backend stays as it was."""
    watchers = [(jax.pmap, _watch_pmap), (jax.grad, _watch_grad), (jax.value_and_grad, _watch_grad)]
    pairs = [(_jit, jit), *((original, watch(original)) for original, watch in watchers)]
    replace_everywhere(pairs, {type(_jit(abs)): _adopt})


def watch_optax(optax: Any) -> None:
    original = optax.apply_updates

    @functools.wraps(original)
    def apply_updates(*arguments: Any, **named: Any) -> Any:
        # A scope only labels the equations.
        with jax.named_scope(APPLYING_UPDATES):
            return original(*arguments, **named)

    replace_everywhere([(original, apply_updates)], {})
    # A transformation is a named tuple of closures, so its field is the one place that every optimizer shares.
    optax.GradientTransformation.update = property(_update_of)


def _update_of(transformation: Any) -> Any:
    update = transformation[1]
    return _watched_update(update) if type(update) is type(_update_of) else update


# A program may use the function as a static argument, and a new one each time would be compiled anew.
@functools.lru_cache(maxsize=1024)
def _watched_update(original: Any) -> Any:
    @functools.wraps(original)
    def update(*arguments: Any, **named: Any) -> Any:
        _tell_of_optimizer(*arguments, **named)
        return original(*arguments, **named)

    return update
