"""Follows a program line by line around a save or a load, to show where its state is lost.

It is loaded only into the runs that explain a finding or check an allowance, and never into one that shows a finding.
"""

from __future__ import annotations

import importlib
import os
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
