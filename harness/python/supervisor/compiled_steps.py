"""Lets warm runs use what JAX compiled in earlier ones, since compiling is most of a short run."""

from __future__ import annotations

import atexit
import contextlib
import os
import tempfile
from typing import Any


def share(config: Any, folder: str) -> None:
    """JAX writes an entry in place, and runs get killed. So each has its own cache, and hands that on as it exits."""
    with contextlib.suppress(AttributeError, OSError):
        if config.jax_compilation_cache_dir:
            return
        finished = os.path.join(folder, "finished")
        os.makedirs(finished, exist_ok=True)
        own = tempfile.mkdtemp(dir=folder)
        _link_all(finished, own)
        config.update("jax_persistent_cache_min_compile_time_secs", 0)
        config.update("jax_compilation_cache_dir", own)
        atexit.register(_link_all, own, finished)
        # It would put that path into each entry's key.
        config.update("jax_persistent_cache_enable_xla_caches", "none")


def _link_all(source: str, target: str) -> None:
    for name in os.listdir(source):
        with contextlib.suppress(OSError):
            os.link(os.path.join(source, name), os.path.join(target, name))
