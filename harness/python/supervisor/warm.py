"""Imports a script's libraries once, so that each of its runs is a fork that has them already.

The user's own modules are never imported here: their state must be as fresh as in a cold start.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import gc
import importlib
import importlib.machinery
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
from collections.abc import Iterator
from typing import Any, NoReturn

import compiled_steps
import spares

LIBRARY_FOLDERS = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
COMPILED_STEPS = os.environ.get("SPOTCHECK_COMPILED_STEPS")


def forget_own_modules(folder: str) -> None:
    """The script may have modules with the same names as this server's."""
    sys.path.remove(folder)
    for name, module in list(sys.modules.items()):
        if name != "__main__" and os.path.dirname(vars(module).get("__file__") or "") == folder:
            del sys.modules[name]


def prepare_for(words: list[str]) -> None:
    """Before `preload`, with the same words."""
    # First, since a library may keep a client's class under a name of its own.
    if "spotcheck_private_s3" not in sys.modules:
        _install("spotcheck_private_s3")
    sys.path.insert(0, first_path_of(words[-2:] if words[-2:-1] == ["-m"] else words[-1:]))


def preload(words: list[str]) -> None:
    """`words` name programs as on Python's command line: a launcher, if there is one, and then the script or module."""
    programs = [(word, words[index - 1 : index] == ["-m"]) for index, word in enumerate(words) if word != "-m"]
    # Nearly all that an import makes is there to stay, so the cycle collector would search it in vain.
    gc.disable()
    for name, is_module in programs:
        for path in _files_of_module(name) if is_module else [name]:
            _import_libraries_of(path, set())
    # Every torch optimizer imports this on first use. Now, it overlaps with the cold run instead of following it.
    if "torch" in sys.modules:
        with contextlib.suppress(Exception):
            importlib.import_module("torch._dynamo")
        site_module("spotcheck_probe.pytorch.follower")
    _settle()


def first_path_of(argv: list[str]) -> str:
    return os.getcwd() if argv[0] == "-m" else os.path.dirname(os.path.realpath(argv[0]))


def _files_of_module(name: str) -> list[str]:
    """Found without importing its packages, which may be the user's own."""
    files, folders = [], None
    for part in [*name.split("."), "__main__"]:
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        files += [spec.origin] if spec and spec.origin else []
        folders = list((spec and spec.submodule_search_locations) or [])
        if not folders:
            break
    # A library's packages are imported whole, and only its last file is run.
    if files and _is_library(files[0]):
        with contextlib.suppress(Exception):
            importlib.import_module(name.rpartition(".")[0] or name)
        return files[-1:]
    return files


def learn(listing: str) -> None:
    """Libraries import much of themselves only on first use, and a finished run knows which parts."""
    gc.disable()
    with contextlib.suppress(OSError, ValueError), open(listing) as file:
        for name in [name for line in file for name in json.loads(line)]:
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
    _settle()


def _settle() -> None:
    """What exists now belongs to the server, and a run would spend most of its time tidying it up at exit."""
    for finalizer in list(vars(weakref.finalize)["_registry"]):
        finalizer.atexit = False
    gc.freeze()
    gc.enable()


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


@contextlib.contextmanager
def _site_on_path() -> Iterator[None]:
    """A cold start gets these modules from `sitecustomize`."""
    sys.path.append(os.path.join(os.path.dirname(os.path.dirname(__file__)), "site"))
    try:
        yield
    finally:
        sys.path.pop()


def site_module(name: str) -> Any:
    with _site_on_path():
        return importlib.import_module(name)


def _install(name: str) -> None:
    with _site_on_path():
        importlib.import_module(name).install()


def run(request: dict[str, Any], env: dict[str, str]) -> NoReturn:
    os.environ.update(env)
    argv = request["argv"]
    if request.get("ranks"):
        # This returns in the launcher too, with no words.
        rank_argv = spares.fork(request["ranks"])
        argv, request = (rank_argv, request) if rank_argv else (argv, {**request, "listing": None})
        if rank_argv:
            apply_thread_count()
    # The run may work in a copy of the script's folder.
    sys.path[:] = [first_path_of(argv) if entry == request["preloadedFrom"] else entry for entry in sys.path]
    run_program(argv, request.get("listing"))


def apply_thread_count() -> None:
    """A launcher sets this for its ranks, and PyTorch would have read it as it was imported."""
    if "torch" in sys.modules and os.environ.get("OMP_NUM_THREADS", "").isdigit():
        sys.modules["torch"].set_num_threads(int(os.environ["OMP_NUM_THREADS"]))


def run_program(argv: list[str], listing: str | None) -> NoReturn:
    """`listing` gets the libraries that it imported."""
    _reseed()
    if "jax" in sys.modules and COMPILED_STEPS:
        compiled_steps.share(sys.modules["jax"].config, COMPILED_STEPS)
    if "SPOTCHECK_PROBE_FILE" in os.environ:
        _install("spotcheck_probe")
    if "SPOTCHECK_DIAGNOSIS" in os.environ:
        _install("spotcheck_diagnosis")
    before, code = set(sys.modules), 0
    try:
        if argv[0] == "-m":
            sys.argv = argv[1:]
            runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = argv
            runpy.run_path(os.path.abspath(argv[0]), run_name="__main__")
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
    if listing:
        libraries = [name for name, origin in added.items() if origin and _is_library(origin)]
        # One write, since each rank adds a line.
        with open(listing, "ab", buffering=0) as file:
            file.write(json.dumps(libraries).encode() + b"\n")
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(code)
