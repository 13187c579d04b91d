"""Starts a plain-process host that can change only its own folders, and signal only its own processes.

Usage: confined.py FOLDERS_AS_JSON PROGRAM [ARGUMENT...]
"""

from __future__ import annotations

import json
import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "python", "supervisor"))

import landlock

landlock.restrict(json.loads(sys.argv[1]), keeps_signals_in=True)
os.execvp(sys.argv[2], sys.argv[2:])
