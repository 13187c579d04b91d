"""Imports a script's libraries once, so that each of its runs is a fork that has them already.

The user's own modules are never imported here: their state must be as fresh as in a cold start.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import gc
import importlib
import importlib.util
import json
import os
import runpy
import site
import sys
import sysconfig
import threading
import traceback
import weakref
from typing import Any, NoReturn

LIBRARY_FOLDERS = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))


def forget_own_modules(folder: str) -> None:
    """The script may have modules with the same names as this server's."""
    sys.path.remove(folder)
    for name in "isolation", "ledger", "terminal", "tracer", "warm":
        del sys.modules[name]


def preload(script: str) -> None:
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    _import_libraries_of(script, set())
    # Every torch optimizer imports this on first use. Now, it overlaps with the cold run instead of following it.
    if "torch" in sys.modules:
        with contextlib.suppress(Exception):
            importlib.import_module("torch._dynamo")
    _settle()


def learn(listing: str) -> None:
    """Libraries import much of themselves only on first use, and a finished run knows which parts."""
    with contextlib.suppress(OSError), open(listing) as file:
        for name in json.load(file):
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
    _settle()


def _settle() -> None:
    """What exists now belongs to the server, and a run would spend most of its time tidying it up at exit."""
    for finalizer in list(vars(weakref.finalize)["_registry"]):
        finalizer.atexit = False
    gc.freeze()


def _import_libraries_of(path: str, visited: set[str]) -> None:
    visited.add(path)
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        for statement in ast.parse(file.read()).body:
            if not isinstance(statement, (ast.Import, ast.ImportFrom)):
                # A library that is imported after the environment was changed may depend on that.
                if "environ" in ast.dump(statement) and not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                    return
                continue
            names = (
                [statement.module or ""] if isinstance(statement, ast.ImportFrom) else [a.name for a in statement.names]
            )
            with contextlib.suppress(Exception):
                origins = [getattr(importlib.util.find_spec(name.partition(".")[0]), "origin", None) for name in names]
                if all(origin and _is_library(origin) for origin in origins):
                    exec(ast.unparse(statement), {})
                for origin in origins:
                    if origin and not _is_library(origin) and origin not in visited:
                        _import_libraries_of(origin, visited)


def _is_library(origin: str) -> bool:
    return origin in ("built-in", "frozen") or origin.startswith(LIBRARY_FOLDERS)


def _reseed() -> None:
    """A cold start draws new seeds. Python's own generator does so at a fork, and these do not."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None


def _install_probe() -> None:
    """A cold start gets it from `sitecustomize`."""
    if "SPOTCHECK_PROBE_FILE" in os.environ:
        sys.path.append(os.path.join(os.path.dirname(__file__), "site"))
        importlib.import_module("spotcheck_probe").install()
        sys.path.pop()


def run(request: dict[str, Any], env: dict[str, str]) -> NoReturn:
    os.environ.update(env)
    sys.argv = request["argv"]
    # The run may work in a copy of the script's folder.
    folder = os.path.dirname(os.path.realpath(sys.argv[0]))
    sys.path[:] = [folder if entry == request["preloadedFrom"] else entry for entry in sys.path]
    _reseed()
    _install_probe()
    before, code = set(sys.modules), 0
    try:
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if not isinstance(stop.code, (int, type(None))):
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
        code = 1

    # All that an interpreter does on its way out, but for the slow unloading of the libraries.
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    added = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if name not in before and hasattr(module, "__dict__")
    }
    for name, origin in added.items():
        if origin and not _is_library(origin):
            del sys.modules[name]
    gc.collect()
    if request.get("listing"):
        with open(request["listing"], "w") as file:
            json.dump([name for name, origin in added.items() if origin and _is_library(origin)], file)
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(code)
