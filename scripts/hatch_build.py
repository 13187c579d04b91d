"""Puts the built harness and its npm packages into the wheel, which then needs no npm."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Types and source maps are half of the files, and Node reads none of them.
UNREAD = ".d.ts", ".d.mts", ".d.cts", ".map"
NPM_FLAGS = "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"


class CarryTheHarness(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("spotcheck cannot be installed as editable, since it carries a build. Leave out -e.")
        if not shutil.which("npm"):
            raise RuntimeError("Building spotcheck needs Node 20.19 or later with npm. A built wheel needs only Node.")
        root = Path(self.root)
        subprocess.run(["node", "scripts/install.mjs"], cwd=root, check=True)
        subprocess.run(["npm", "run", "--silent", "build"], cwd=root, check=True)

        self.staging = tempfile.TemporaryDirectory()
        staged = Path(self.staging.name)
        for name in "package.json", "package-lock.json":
            shutil.copy(root / name, staged)
        omitted = "--omit=dev", "--omit=optional", "--omit=peer"
        subprocess.run(["npm", "ci", *omitted, "--no-bin-links", *NPM_FLAGS], cwd=staged, check=True)

        shipped = set(root.glob("harness/**/*.py")) - set(root.glob("harness/python/tests/**/*.py"))
        sources = {
            root: [root / "package.json", *root.glob("dist/**/*.*js"), *sorted(shipped)],
            staged: list(staged.glob("node_modules/**/*")),
        }
        for base, paths in sources.items():
            for path in paths:
                if path.is_file() and not path.name.endswith(UNREAD):
                    build_data["force_include"][str(path)] = f"spotcheck/_harness/{path.relative_to(base)}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
