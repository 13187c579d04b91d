"""What happens before a restart's first update: the ranks meet in the records, and rank 0 has the resume judged."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from spotcheck_probe.program import is_from_signal_handler

from .earlier_starts import EarlierStarts
from .matching import Verdict, verdict_by_arrays, verdict_by_fingerprints
from .options import VARIABLE, Options
from .pairing import resume_of
from .records import Name, Record, Records

# The ranks have just summed their gradients, so only a slow or unshared folder keeps one away.
SECONDS_FOR_RANKS = 60
SECONDS_FOR_THE_JUDGE = 60
SECONDS_FOR_RANK_0 = 180
SECONDS_FOR_A_LAST_WORD = 5
STOPPED = 1


class Voice(Protocol):
    def say(self, text: str) -> None: ...

    def warn(self, problem: str) -> None: ...


class Restart:
    def __init__(self, options: Options, records: Records, own: Name, voice: Voice) -> None:
        self.options, self.records, self.own, self.voice = options, records, own, voice

    def check(self, moment: Record) -> None:
        if not self.records.write(self.own, moment) or self.own.start == 1:
            return
        with _signals_held() if self.options.stop else contextlib.nullcontext():
            if self.own.rank == 0:
                self._lead(moment)
            elif self.options.stop and moment["ranks"] > 1:
                verdict = self._wait_for(self._of_rank_0("verdict"), time.monotonic() + SECONDS_FOR_RANK_0)
                if verdict and verdict["stops"]:
                    _end_process()

    def check_before_saving(self, moment: Record) -> None:
        """The other ranks need not come here, so each goes by its own state. Only rank 0 has a record to be judged."""
        earlier = EarlierStarts(self.records, self.own.start)
        resume = resume_of(earlier, {self.own.rank: moment}, is_before_update=False)
        if self.own.rank != 0:
            return self._end_alone_if(verdict_by_fingerprints(resume, self.options))
        if (verdict := self._judge({**resume, "isBeforeSave": True})).stops:
            self._end_with(verdict, resume)
        self.records.remove(self._of_rank_0("resume"))

    def check_arrays_before_saving(self, shapes_by_digest: dict[str, str], read: set[str], is_at_a_save: bool) -> None:
        earlier = EarlierStarts(self.records, self.own.start)
        records = (earlier.of_ranks(save, "save").get(self.own.rank) for save in earlier.saves)
        saves = [record for record in records if record and "arrays" in record]
        if is_at_a_save or any(read.intersection(save["arrays"]) for save in saves):
            self._end_alone_if(verdict_by_arrays(shapes_by_digest, read, saves, self.options))

    def _end_alone_if(self, verdict: Verdict) -> None:
        if verdict.stops:
            # A launcher ends rank 0 as soon as this one is gone, and rank 0 may have more to tell.
            deadline = time.monotonic() + (SECONDS_FOR_A_LAST_WORD if self.own.rank else 0)
            with _signals_held():
                if not (self._wait_for(self._of_rank_0("verdict"), deadline) or {}).get("stops"):
                    self.voice.say(verdict.text)
                _end_process()

    def _lead(self, moment: Record) -> None:
        verdict, resume = Verdict("", stops=False), None
        try:
            deadline = time.monotonic() + SECONDS_FOR_RANKS
            others = {
                rank: self._wait_for(self.own._replace(rank=rank), deadline) for rank in range(1, moment["ranks"])
            }
            if missing := [rank for rank, each in others.items() if not each]:
                self.voice.warn(f"rank {missing[0]} left no record. Watch every rank, with one folder that all share")
            earlier = EarlierStarts(self.records, self.own.start)
            resume = resume_of(earlier, {0: moment, **{rank: each for rank, each in others.items() if each}})
            verdict = self._judge(resume)
            earlier.remove_old_records(sparing=[each.get("from") for each in resume["ranks"]])
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            self.voice.warn(f"this restart could not be checked ({type(error).__name__}: {error})")
        finally:
            # The other ranks wait for this, whatever went wrong.
            self._end_with(verdict, resume)

    def _judge(self, resume: Record) -> Verdict:
        if self.records.write(self._of_rank_0("resume"), resume) and self.options.judge:
            command = [*self.options.judge, str(self.own.start)]
            # A job may run in a container that lacks the Node of the machine that launched it.
            with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
                output = subprocess.check_output(
                    command,
                    env={**os.environ, VARIABLE: json.dumps(self.options._asdict())},
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=SECONDS_FOR_THE_JUDGE,
                )
                return Verdict(**json.loads(output))
        return verdict_by_fingerprints(resume, self.options)

    def _end_with(self, verdict: Verdict, resume: Record | None) -> None:
        if verdict.text:
            self.voice.say(verdict.text)
        loaded = resume and resume["ranks"][0].get("from")
        saves = resume["saves"] if resume else []
        before = next(({key: save[key] for key in ("steps", "ms")} for save in saves if _is_id_of(loaded, save)), None)
        self.records.write(self._of_rank_0("verdict"), {"stops": verdict.stops, "from": loaded, "before": before})
        if verdict.stops:
            _end_process()

    def _of_rank_0(self, kind: str) -> Name:
        return self.own._replace(rank=0, kind=kind)

    def _wait_for(self, name: Name, deadline: float) -> Record | None:
        pause = 0.005
        while not (record := self.records.read(name, may_be_unfinished=True)) and time.monotonic() < deadline:
            time.sleep(pause := min(2 * pause, 0.25))
            # NFS remembers that a file was missing until its folder is read again.
            self.records.names_in(name.start)
        return record


def _is_id_of(loaded: Record | None, save: Record) -> bool:
    return loaded == {"start": save["start"], "step": save["step"]}


def _end_process() -> None:
    """An exception would run the program's `finally` and exit handlers, which often save."""
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(STOPPED)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Once one rank has ended, a launcher signals the rest, whose handlers would save. Each signal comes afterwards."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP) if is_main else ()
    handlers: dict[int, Callable[..., object]] = {
        number: handler for number in numbers if callable(handler := signal.getsignal(number))
    }
    held: list[int] = []
    for number in handlers:
        signal.signal(number, lambda number, _: held.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in held:
            signal.raise_signal(number)
