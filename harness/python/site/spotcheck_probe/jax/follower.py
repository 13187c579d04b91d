"""Writes one line just before each update: the state that it starts from, and the batches that led to it."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import numpy

from ..fingerprints import Fingerprint
from ..followed_saves import Saves
from ..journal import MOST_BATCHES, Journal
from ..plain_state import Counters, Prints
from ..program import variables_and_attributes
from . import calls, hooks, parts, prints, saves
from .averages import Averages
from .calls import Call, Compiled
from .first_result import FirstResult
from .hooks import Arguments, Named
from .roles import Kind, Role

ALWAYS_FOLLOWED = {Role.TRAINED, Role.AVERAGE, Role.FROZEN, Role.STATISTICS, Role.RATE}
DROPPED = (
    "training did not go on from the result of its first step, as when a step is called only to compile it. "
    "Such a call cannot be told from an update"
)


def attach(_: Any, journal: Journal) -> None:
    follower = Follower(journal)
    journal.rank_finders.append(follower.rank)
    hooks.listeners.append(follower)
    saves.listeners.append(follower.note_save)
    hooks.watch_jax()
    journal.write({"type": "probe"})


def attach_optax(optax: Any, _: Journal) -> None:
    hooks.watch_optax(optax)


def attach_orbax(orbax: Any, _: Journal) -> None:
    saves.watch_orbax(orbax)


class Window:
    """What the gradients since the last update were taken of, where a program takes them apart from its updates."""

    def __init__(self) -> None:
        self.gradients = 0
        self.batches: list[str] = []
        self.samples: list[str] = []
        self.values: list[Fingerprint] = []
        # In JAX's order. They are held weakly, so that the program can free them.
        self.parameters: list[Callable[[], Any]] = []


class Follower:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.saves = Saves()
        self.counters = Counters()
        self.averages = Averages()
        self.window = Window()
        self.first_result: FirstResult | None = None
        self.trained_shapes: Counter[tuple[int, ...]] = Counter()
        self.has_trained = False
        self.has_evaluated = False

    def rank(self) -> int | None:
        """Asking for it starts the backend, which must be left to the program."""
        is_joined = self.has_trained and getattr(jax.distributed, "is_initialized", bool)()
        return int(jax.process_index()) if is_joined else None

    def note_save(self, kind: str) -> None:
        if self.saves.is_new(kind, self.journal.updates):
            self.saves.admit(kind, self.journal.updates)

    def before_compiled(self, compiled: Compiled, arguments: Arguments, named: Named) -> Callable[[Any], None] | None:
        was_first = not self.has_trained
        self._follow(lambda: compiled.call_with(arguments, named))
        first = self.first_result
        return (lambda result: self._guarded(lambda: first.note(result))) if was_first and first else None

    def before_gradient(self, function: Any, numbers: Any, arguments: Arguments, named: Named) -> None:
        self._follow(lambda: calls.eager_gradient(function, numbers, arguments, named))

    def before_optimizer(self, gradients: Any, state: Any, parameters: Any) -> None:
        """With no new gradient it is one link of a chain, or it keeps an average."""
        if self.window.gradients:
            self._follow(lambda: calls.eager_update(gradients, state, self._parameters(gradients, parameters)))

    def _parameters(self, gradients: Any, given: Any) -> Any:
        """Most optimizers need not be given them, and then they are what the gradient was taken by."""
        if given is not None:
            return given
        own = [each() for each in self.window.parameters]
        wanted, structure = jax.tree_util.tree_flatten(gradients)
        fits = all(each is not None for each in own) and list(map(numpy.shape, own)) == list(map(numpy.shape, wanted))
        return structure.unflatten(own) if fits else None

    def _follow(self, find_call: Callable[[], Call | None]) -> None:
        found: list[Call | None] = []
        # This may trace the program's function, which must run under the program's own settings.
        self.journal.guarded(lambda: found.append(find_call()))
        if not found or (call := found[0]) is None:
            return
        if call.plan.kind is Kind.OTHER:
            self._note_other(call)
        elif call.plan.kind is Kind.GRADIENT:
            if self.window.gradients:
                self.journal.tell_of_window()
            self._guarded(lambda: self._note_gradient(call))
        else:
            updates = self.journal.updates
            self._guarded(lambda: self._note_update(call))
            if self.journal.updates > updates:
                self.journal.wait_while_held()

    def _guarded(self, work: Callable[[], None]) -> None:
        def permitted() -> None:
            # The program may have made errors of copies from a device, and of overflows.
            with jax.transfer_guard("allow"), numpy.errstate(all="ignore"):
                work()

        self.journal.guarded(permitted)

    def _note_other(self, call: Call) -> None:
        """A function that is given a whole model and does not train it may evaluate it."""
        if self.has_trained and not self.has_evaluated and len(call.plan.leaves) >= sum(self.trained_shapes.values()):
            self.has_evaluated = not self.trained_shapes - Counter(leaf.shape for leaf in call.plan.leaves)

    def _note_gradient(self, call: Call) -> None:
        window = self.window
        window.gradients += 1
        parameters = [call.values[place] for place in sorted(call.plan.places_of(Role.TRAINED))]
        window.parameters = [_weakly(each) for each in parameters]
        if self.journal.is_following or self.saves.followed:
            self._note_batch(call)
            roles = self._followed_roles() - {Role.TRAINED}
            window.values = list(self._of_call(call, roles, dict(variables_and_attributes())))

    def _note_batch(self, call: Call) -> None:
        batch = call.held(call.plan.places_of(Role.BATCH))
        if batch and len(self.window.batches) < MOST_BATCHES:
            self.window.batches.append(prints.digest_of(batch))
            if self.journal.with_totals:
                self.window.samples += prints.rows_of(batch)

    def _note_update(self, call: Call) -> None:
        if not self._goes_on_from_first_result(call):
            self.journal.fail(DROPPED)
            return
        if call.plan.kind is Kind.STEP:
            # It takes its own gradient, so any other was for something else.
            self.window = Window()
        values: dict[str, Fingerprint] = {}
        if self.journal.is_following or self.saves.followed:
            self._note_batch(call)
            for each in self._state(call):
                values.setdefault(each["name"], each)
        if not self.has_trained:
            self.has_trained = True
            saves.watch_files()
        window, has_evaluated = self.window, self.has_evaluated
        self.window, self.has_evaluated, self.trained_shapes = Window(), False, call.plan.shapes_of(Role.TRAINED)
        self.saves.take()
        self.journal.write_update(list(values.values()), window.batches, window.samples, has_evaluated)

    def _goes_on_from_first_result(self, call: Call) -> bool:
        first = self.first_result
        if not self.has_trained:
            self.first_result = FirstResult(call)
        elif first and first.is_followed_by(call):
            self.first_result = None
            return not first.was_dropped_before(call)
        return True

    def _followed_roles(self) -> set[Role]:
        return set(Role) if self.journal.is_following_in_full or self.saves.followed else ALWAYS_FOLLOWED

    def _is_whole(self) -> bool:
        return not self.has_trained or (bool(self.saves.followed) and not self.journal.is_only_judged)

    def _of_call(self, call: Call, roles: set[Role], variables: dict[str, Any]) -> Prints:
        return parts.of_call(call, roles, variables, self._is_whole(), self.journal.with_totals)

    def _state(self, call: Call) -> Prints:
        """Of two values with one name, the first counts."""
        variables, roles = dict(variables_and_attributes()), self._followed_roles()
        of_call = list(self._of_call(call, roles, variables))
        yield from of_call
        yield from self.window.values
        yield from self._averages(call, variables, next(each for each in of_call if each.get("role") == "trained"))
        if Role.KEY in roles:
            yield from parts.random_states(variables)
            yield from parts.numbers_on_objects(variables)
            yield from self.counters.prints()

    def _averages(self, call: Call, variables: dict[str, Any], of_trained: Fingerprint) -> Prints:
        known = {id(call.values[place]) for place in call.plan.places_of(*Role)}
        trained = call.held(next(group.places for group in call.plan.groups if group.role is Role.TRAINED))
        for name, own in self.averages.among(variables, trained, known).items():
            # The judge finds a restart's value by its name, but asks for one only if the earlier run called it weights.
            part = "weights" if name in self.averages.proven else "other"
            if all(one.value is other.value for one, other in zip(own, trained)):
                # This spares reading all the parameters again.
                yield {**{key: value for key, value in of_trained.items() if key != "role"}, "part": part, "name": name}
            else:
                held = [prints.one_replica(*each) for each in own]
                yield prints.of_arrays(part, name, held, self._is_whole(), self.journal.with_totals)


def _weakly(value: Any) -> Callable[[], Any]:
    return weakref.ref(value) if isinstance(value, (jax.Array, numpy.ndarray)) else lambda: value
