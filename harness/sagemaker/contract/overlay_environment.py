"""Make a virtual environment that sees this interpreter's packages but installs into itself.

`--system-site-packages` would not do: from inside a virtual environment it points at the base interpreter's.
"""

import importlib.util
import site
import sys
import sysconfig
import venv
from pathlib import Path


def main(folder: Path) -> None:
    venv.create(folder, symlinks=True, with_pip=importlib.util.find_spec("pip") is None)
    inherited = ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []) + site.getsitepackages()
    version = sysconfig.get_python_version()
    packages = next(folder.glob(f"lib/python{version}*/site-packages"))
    (packages / "inherited.pth").write_text("".join(f"import site; site.addsitedir({path!a})\n" for path in inherited))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
