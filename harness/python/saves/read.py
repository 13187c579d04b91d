"""Prints the fingerprints of checkpoint files, one JSON line for each: read.py FILE..."""

from __future__ import annotations

import json
import sys

from formats import leaves_of
from values import fingerprints

MOST_KEYS = 600

for path in sys.argv[1:]:
    try:
        print(json.dumps({"values": fingerprints(leaves_of(path))[:MOST_KEYS]}))
    except Exception as error:
        print(json.dumps({"values": [], "failure": f"{type(error).__name__}: {error}"[:200]}))
