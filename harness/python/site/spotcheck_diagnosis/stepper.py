"""Steps through the user's lines while a window is open, and notes which of them use the checkpoint's files.

In the run that saves, a window reaches from one update to the next. In a restart it reaches from the first read of the
checkpoint to the first update. A program with no updates to go by has windows of a number of lines.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time
import traceback
import weakref
from collections import Counter
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import spotcheck_probe

from . import pytorch
from .files import AUDITED, Files, Use, may_use_files
from .imports import pause_tracing_in_imports
from .looks import Looks, repair
from .notes import Notes, Stack, is_users_file, stack_at, stack_of, users_frames
from .statements import statement_at
from .walk import Walk

# Past the first, a line is looked at only the first few times that it runs. Past the second, only the loop's.
SECONDS_OF_EVERY_LOOK, SECONDS_OF_LOOKS, LOOKS_AT_A_SITE = 1, 12, 2
MOST_STEPS, MOST_FILE_USES = 20_000, 5000
LINES_AFTER_A_SAVE, LINES_AFTER_A_LOAD = 80, 600
UPDATES_AROUND = 3
# A library may run the whole loop, and then these of its calls stand in for the user's lines.
LOOKED_AT = {
    "nn/modules/module.py": ("load_state_dict", "_call_impl"),
    "optim/optimizer.py": ("load_state_dict",),
    "optim/lr_scheduler.py": ("load_state_dict",),
    "random.py": ("set_rng_state", "manual_seed"),
    "utils/data/dataloader.py": ("__iter__", "__next__"),
}
MADE_IN = "nn/modules/module.py", "optim/optimizer.py", "optim/lr_scheduler.py", "amp/grad_scaler.py"


class Stepper:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "order.json")) as file:
            self.order = json.load(file)
        self.folder, self.files = folder, Files(self.order["folders"])
        self.is_restart: bool = self.order["role"] == "restart"
        # The update that closes the window. None for a program that has none.
        self.seam: int | None = self.order.get("seam")
        self.is_open = self.is_over = self.is_in_model = False
        self.handlers: dict[CodeType, Callable[[FrameType], Any] | None] = {}
        self.modules: dict[int, Any] = {}
        self.unnamed: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.uses: Counter[str] = Counter()
        self.local = threading.local()
        self._begin_process()

    def _begin_process(self) -> None:
        self.notes = Notes(self.folder)
        self.looks = Looks(self.notes, None if self.is_restart else self.order.get("values"))
        self.thread = threading.get_ident()
        self.visits: Counter[int] = Counter()
        self.run: set[int | None] = set()
        self.steps = self.file_uses = self.lines_left = self.depth = 0
        self.seconds = 0.0
        self.last_statement: dict[int, Any] = {}
        self.last_call: Stack = (), ()

    def start(self) -> None:
        spotcheck_probe.before_update.append(lambda number: self._guarded(self._on_update, number, sys._getframe()))
        os.register_at_fork(after_in_child=self._begin_process)
        sys.addaudithook(self._on_audit)
        pause_tracing_in_imports()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def _guarded(self, work: Callable[..., None], *arguments: Any) -> None:
        """Whatever goes wrong here, the program goes on."""
        if getattr(self.local, "is_busy", False):
            return
        self.local.is_busy = True
        try:
            work(*arguments)
        except Exception as error:
            *_, last = traceback.extract_tb(error.__traceback__)
            place = f"{os.path.basename(last.filename)}:{last.lineno}"
            with contextlib.suppress(OSError):
                self.notes.write("failure", reason=f"{type(error).__name__} at {place}: {error}"[:300])
        finally:
            self.local.is_busy = False

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        code = frame.f_code
        if code not in self.handlers:
            self.handlers[code] = self._handler_of(code)
        handler = self.handlers[code]
        return handler(frame) if handler and not getattr(self.local, "is_busy", False) else None

    def _handler_of(self, code: CodeType) -> Callable[[FrameType], Any] | None:
        in_torch = code.co_filename.rpartition("/torch/")[2]
        if is_users_file(code.co_filename):
            return self._on_users_call
        if code.co_name in LOOKED_AT.get(in_torch, ()):
            return self._on_looked_at_call
        if code.co_name in ("__init__", "__setstate__") and in_torch in MADE_IN:
            return lambda frame: self._remember(frame.f_locals.get("self"))
        if code.co_name == "_worker_loop":
            return lambda _: sys.settrace(None)
        return self._on_library_call if may_use_files(code.co_name) and "importlib" not in code.co_filename else None

    def _remember(self, value: Any) -> None:
        with contextlib.suppress(TypeError):
            self.unnamed[id(value)] = value

    def _on_users_call(self, frame: FrameType) -> Any:
        if threading.get_ident() != self.thread:
            return None
        self.modules.setdefault(id(frame.f_globals), frame.f_globals)
        if frame.f_code.co_name == "__init__":
            # A callback may be held by a library alone.
            self._remember(frame.f_locals.get("self"))
        return self._on_users_event

    def _on_users_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self._guarded(self._on_line, frame)
        elif event == "return":
            self.last_statement.pop(id(frame), None)
            if self.is_open and frame.f_back:
                self._guarded(self._step, frame.f_back, "returned")
        elif event == "exception" and not issubclass(argument[0], (StopIteration, GeneratorExit, SystemExit)):
            self._guarded(self._on_exception, frame, argument[2])
        return self._on_users_event

    def _on_line(self, frame: FrameType) -> None:
        file, line = os.path.abspath(frame.f_code.co_filename), frame.f_lineno
        statement = statement_at(file, line)
        # One that is written over several lines is come to again and again.
        is_again = statement is self.last_statement.get(id(frame))
        self.last_statement[id(frame)] = statement
        if not statement or is_again or frame.f_code.co_name in ("<listcomp>", "<genexpr>", "<dictcomp>"):
            return
        if self.is_open:
            self._step(frame, frame.f_lasti if statement["kind"] == "For" else "")
        elif (number := self.notes.statement(file, line)) not in self.run:
            self.run.add(number)
            self.notes.write("ran", statement=number)
        self.uses.update(statement["reads"])
        for name in statement["writes"]:
            self.uses[name] = 0

    def _on_exception(self, frame: FrameType, trace: Any) -> None:
        if len(users_frames(frame)) == 1:
            self.notes.write("exception", site=self.notes.site(stack_at(list(traceback.walk_tb(trace)))))

    def _on_looked_at_call(self, frame: FrameType) -> Any:
        name = frame.f_code.co_name
        if name == "__iter__":
            self._remember(frame.f_locals.get("self"))
        if not self.is_open or threading.get_ident() != self.thread or (name == "_call_impl" and self.is_in_model):
            return None
        self.is_in_model |= name == "_call_impl"
        self._guarded(self._step, frame, name)
        frame.f_trace_lines = False

        def on_event(_frame: FrameType, event: str, _argument: Any) -> Any:
            if event == "return":
                self.is_in_model &= name != "_call_impl"
                if self.is_open:
                    self._guarded(self._step, frame.f_back, "returned")
            return on_event

        return on_event

    def _on_library_call(self, frame: FrameType) -> None:
        if frame.f_back and is_users_file(frame.f_back.f_code.co_filename):
            self._guarded(self._on_call_of_users, frame)
        self._guarded(lambda: self._on_file_uses(list(self.files.called(frame)), frame))

    def _on_call_of_users(self, frame: FrameType) -> None:
        """A library may do the work in a thread of its own, where the user's line is no longer on the stack."""
        if "write" not in frame.f_code.co_name:
            self.last_call = stack_of(frame)

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" or event in AUDITED:
            frame = sys._getframe().f_back or sys._getframe()
            self._guarded(lambda: self._on_file_uses(list(self.files.audited(event, arguments)), frame))

    def _on_file_uses(self, uses: list[Use], frame: FrameType) -> None:
        is_main = threading.get_ident() == self.thread
        for does, path, parameter in uses:
            if self.file_uses > MOST_FILE_USES:
                return
            self.file_uses += 1
            if is_main and does == "write":
                self._note_handlers()
                self.looks.note_draws()
            users, library = stack_of(frame)
            if is_main and self._opens_a_window(does, path):
                self.lines_left = LINES_AFTER_A_LOAD if self.is_restart else LINES_AFTER_A_SAVE
                if not self.is_open:
                    self._open(frame)
            is_direct = len(library) == 1
            # A function that is only being entered has no line to show yet, and its caller has.
            library = library if parameter is None or is_direct else library[:-1]
            stack = (users, library) if users else (self.last_call[0], (*self.last_call[1], *library))
            fields = {
                "does": does,
                "path": path,
                "parameter": parameter if is_direct else None,
                "isBackground": not is_main,
            }
            when = {"at": time.time() * 1000, "isOpen": self.is_open}
            self.notes.write("file", site=self.notes.site(stack), **when, **fields)

    def _opens_a_window(self, does: str, path: str) -> bool:
        if self.is_over or not self.order["hasWindow"]:
            return False
        if self.is_restart:
            return does in ("read", "list") and any(f"{each}/".startswith(f"{path}/") for each in self.order["state"])
        return self.seam is None and does in ("write", "rename") and self.seconds < SECONDS_OF_LOOKS

    def _on_update(self, number: int, frame: FrameType) -> None:
        if self.seam is None or not self.order["hasWindow"]:
            return
        if number == self.seam:
            self._step(frame, "seam")
            self._close()
            self.is_over = True
        elif number == self.seam - 1:
            self._open(frame)
        elif not self.is_restart and (number == 1 or abs(number - self.seam) <= UPDATES_AROUND):
            keeps_in, self.looks.keeps_in = self.looks.keeps_in, None
            self.notes.write("moment", update=number, changes=self.looks.changes(self._walk(frame), _rank()))
            self.looks.keeps_in = keeps_in

    def _note_handlers(self) -> None:
        for each in signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGHUP:
            code = getattr(signal.getsignal(each), "__code__", None)
            if code and is_users_file(code.co_filename):
                site = self.notes.site((((os.path.abspath(code.co_filename), code.co_firstlineno),), ()))
                self.notes.write("handler", signal=each.name, site=site)

    def _open(self, frame: FrameType) -> None:
        self.is_open, self.depth = True, len(users_frames(frame))
        # What was followed before was not kept.
        self.looks.by_name, self.looks.by_holder = {}, {}
        self._step(frame, "opened")

    def _close(self) -> None:
        self.is_open = False
        self.run.clear()

    def _walk(self, frame: FrameType) -> Walk:
        return Walk(users_frames(frame), list(self.modules.values()), list(self.unnamed.values()), self.uses)

    def _step(self, frame: FrameType, detail: Any) -> None:
        is_an_end = detail in ("opened", "seam")
        if self.steps > MOST_STEPS and not is_an_end:
            return
        users, library = stack_of(frame)
        is_line = detail == "" or type(detail) is int
        site = self.notes.site((users, () if is_line or detail == "seam" else library), detail)
        self.visits[site] += 1
        self._repair_at(frame, (users, detail))
        is_cheap = self.seconds < SECONDS_OF_EVERY_LOOK
        # The lines of the training loop itself are where two runs join.
        is_worth_it = len(users) <= self.depth or (self.seconds < SECONDS_OF_LOOKS and not _is_in_a_module(frame))
        is_rare = self.visits[site] <= LOOKS_AT_A_SITE and (is_worth_it or (not is_line and detail != "returned"))
        fields: dict[str, Any] = {}
        if (is_an_end or is_cheap or is_rare) and "repairs" not in self.order:
            began = time.process_time()
            walk = self._walk(frame)
            fields["changes"] = self.looks.changes(walk, _rank(), is_thorough=detail == "seam")
            if is_line:
                self.looks.note_aliases(walk, frame)
            if detail in ("__iter__", "__next__"):
                fields["loader"] = pytorch.loader_in(frame.f_locals["self"], walk.names)
            self.seconds += time.process_time() - began
        self.notes.write("step", site=site, at=time.time() * 1000, rank=_rank(), **fields)
        self.steps += 1
        self.lines_left -= 1
        if self.seam is None and self.lines_left <= 0:
            self._close()
            self.is_over = self.is_restart

    def _repair_at(self, frame: FrameType, place: tuple[Any, Any]) -> None:
        for each in self.order.get("repairs", []):
            at = tuple(map(tuple, each["frames"])), each["detail"]
            if each["rank"] == _rank() and at == (place[0], str(place[1])):
                each["visits"] -= 1
                if each["visits"] == 0:
                    walk = self._walk(frame)
                    for name, digest in each["values"]:
                        with contextlib.suppress(Exception):
                            repair(walk, self.order["values"], name, digest, _rank())
                            self.notes.write("repaired", name=name)


def _is_in_a_module(frame: FrameType) -> bool:
    """While a model is built or run, it has many lines, and none of them loads anything."""
    inside = [each for each in users_frames(frame) if each.f_code.co_name in ("__init__", "forward")]
    return any(pytorch.is_module(each.f_locals.get("self")) for each in inside)


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    is_joined = distributed and hasattr(distributed, "is_initialized") and distributed.is_initialized()
    return int(distributed.get_rank() if distributed and is_joined else os.environ.get("RANK", 0))
