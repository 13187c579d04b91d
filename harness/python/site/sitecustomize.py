"""Loads the probe, the watch or the steering, and then whatever `sitecustomize` this one stands before."""

import contextlib
import importlib
import os
import sys

_wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
if "SPOTCHECK_PYTHON_STARTS" in os.environ or "SPOTCHECK_FORK_SERVER" in os.environ:
    with contextlib.suppress(Exception):
        importlib.import_module("spotcheck_fork_client").install()
with contextlib.suppress(Exception):
    importlib.import_module("spotcheck_probe").install()
    if "SPOTCHECK_SPARES_COLLECTOR" in os.environ:
        importlib.import_module("spotcheck_collector").install()
    if "SPOTCHECK_DIAGNOSIS" in os.environ:
        importlib.import_module("spotcheck_diagnosis").install()
    if "SPOTCHECK_STACKS" in os.environ:
        importlib.import_module("spotcheck_diagnosis").tell_stack_on_signal()
if "SPOTCHECK_WATCH" in os.environ:
    with contextlib.suppress(Exception):
        importlib.import_module("spotcheck_watch").install()
if "SPOTCHECK_STEER_TO" in os.environ:
    importlib.import_module("spotcheck_steering").install()
if "SPOTCHECK_PRIVATE_S3" in os.environ:
    importlib.import_module("spotcheck_private_s3").install()
sys.dont_write_bytecode = _wrote_none

_folder = os.path.dirname(__file__)
_place = sys.path.index(_folder) if _folder in sys.path else 0
sys.path[:] = [entry for entry in sys.path if entry != _folder]
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError:
    sys.modules[__name__] = _this
# A launcher may build its children's PYTHONPATH from sys.path, as SageMaker's toolkit does.
sys.path.insert(_place, _folder)
