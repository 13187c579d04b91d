"""Follows a program line by line around a save or a load, to show where its state is lost.

It is loaded only into the runs that explain a finding or check an allowance, and never into one that shows a finding.
"""

from __future__ import annotations

import faulthandler
import importlib
import os
import signal
import sys


def install() -> None:
    if folder := os.environ.get("SPOTCHECK_DIAGNOSIS"):
        # spotcheck may be installed in the user's folder, where a run must write nothing unasked.
        wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            stepper = importlib.import_module(f"{__name__}.stepper")
        finally:
            sys.dont_write_bytecode = wrote_none
        stepper.Stepper(folder).start()


def tell_stack_on_signal() -> None:
    """It does so even while it waits in native code, as in a collective."""
    file = os.open(os.path.join(os.environ["SPOTCHECK_STACKS"], str(os.getpid())), os.O_WRONLY | os.O_CREAT)
    faulthandler.register(signal.SIGVTALRM, file, all_threads=False)
