"""A run's own view of the machine's files: every mount is read-only, and what the run writes lands in layers.

A layer is an overlay mount. A machine may have hundreds of mounts, so each gets one only when the run first needs it.
Whatever is missed stays read-only. The layers' upper folders lie in the run's slot as the folders that they cover do.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from typing import Any

import isolation
from isolation import bind, held, mount, real_path, release, set_read_only
from ownership import Ownership, make_like, may_write
from paths import down_from, innermost, inside, nearest_folder
from sharing import replace_with_copy

SHARED_MEMORY = "/dev/shm"
# These hold no files. They stay read-only, but for a process's own settings.
KERNEL_FOLDERS = "/proc", "/sys", "/dev"
MOST_STAND_INS = 2000


class View:
    def __init__(self, settings: dict[str, Any]) -> None:
        """Enters the view. The process must have mounts of its own already."""
        self.in_user_namespace = isolation.in_user_namespace()
        self.was_read_only = dict(isolation.mount_points())
        self.emptied: list[str] = settings["emptied"]
        # By the device of each layer: the folder that it covers.
        self.layers: dict[int, str] = {}
        # By folder: the real one, beneath its layer.
        self.real = {"/": held("/")}
        self.own_folders: list[str] = []
        self.bound_files: set[str] = set()
        self.uncoverable: set[str] = set()
        # The folders, as the program spelled them, whose files can be opened with no more ado.
        self.entered: set[str] = set()
        set_read_only("/", True)
        bind("/proc/sys", "/proc/sys")
        set_read_only("/proc", False)
        self.in_memory = self._cover_shared_memory(settings["slot"])
        self.slot = f"{self.in_memory}/slot"
        self.upper = f"{self.slot}/upper"
        self.ownership = Ownership(self.upper) if self.in_user_namespace else None

        needed = [*self._finish_upper(settings["removed"]), settings["workingFolder"]]
        # Later would be too late: a running process keeps the root that it has.
        if may_write("/") or "/" in needed:
            self._cover("/")
        for folder in needed:
            if not self.reach(folder, is_needed=True):
                raise OSError(errno.ENOTSUP, "it cannot be given a copy-on-write layer", folder)
        for folder in settings["folders"]:
            self.reach(os.path.realpath(folder))

    def reach(self, path: str, is_needed: bool = False) -> bool:
        """Makes ready for changes in the folder at this real path, or the nearest above. Says if they are private."""
        folder = nearest_folder(path)
        if innermost(folder, self.own_folders):
            return True
        if os.stat(folder).st_dev not in self.layers:
            self._find_layer_for(folder, is_needed)
        return self._enter(folder)

    def before_opening(self, path: str) -> None:
        """A process that holds a folder may change things through it. This runs for each file that is imported."""
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            return
        if stat.S_ISREG(mode):
            parent = path.rpartition("/")[0]
            if self.ownership and parent not in self.entered:
                self._enter(real_path(parent or "/"))
                self.entered.add(parent)
        elif stat.S_ISLNK(mode):
            if not os.path.islink(real := os.path.realpath(path)):
                self.before_opening(real)
        elif stat.S_ISDIR(mode):
            real = real_path(path)
            (self.reach if may_write(real) else self._enter)(real)

    def _enter(self, folder: str) -> bool:
        """Says whether the folder has a layer."""
        layer = self.layers.get(os.stat(folder).st_dev)
        if layer and self.ownership and layer != SHARED_MEMORY:
            self.ownership.adopt_folders(layer, folder, self.real[layer])
        return layer is not None

    def prepare_file(self, path: str, keeps_content: bool) -> None:
        """For a file under a layer that is about to change: makes the copy that the layer cannot make by itself."""
        if path in self.bound_files:
            self.bound_files.discard(path)
            replace_with_copy(path, keeps_content, before_replacing=isolation.unmount)
        elif self.ownership and not innermost(path, self.own_folders):
            self.ownership.adopt_file(path, keeps_content)

    def stays_read_only(self, path: str) -> bool:
        """Whether the kernel's own answer to a change is the right one."""
        point = innermost(path, self.was_read_only) or "/"
        return innermost(path, KERNEL_FOLDERS) is not None or self.was_read_only.get(point, False)

    def expose(self, path: str) -> None:
        """A socket cannot be reached through a layer, so the real one is put on top."""
        layer = self.layers.get(os.stat(os.path.dirname(path)).st_dev)
        if layer and not os.path.lexists(self.upper + path) and path not in self.bound_files:
            bind(f"{self.real[layer]}/{inside(path, layer)}", path)
            self.bound_files.add(path)

    def add_own_folder(self, source: str, target: str) -> None:
        """For a folder of the sweep's, where the run's writes must really land."""
        target = os.path.realpath(target)
        if self.reach(target, is_needed=True):
            os.makedirs(target, exist_ok=True)
        elif not os.path.exists(target):
            isolation.make_mount_point(target)
        bind(source, target)
        set_read_only(target, False)
        self.own_folders.append(target)

    def _cover_shared_memory(self, slot: str) -> str:
        """Its layer is in memory too. Returns the folder hidden beneath that, with the one writable way to the slot."""
        source, real = held(slot), held(SHARED_MEMORY)
        mount("tmpfs", SHARED_MEMORY, 0, b"tmpfs")
        for name in "slot", "upper", "work":
            os.mkdir(f"{SHARED_MEMORY}/{name}")
        os.chmod(f"{SHARED_MEMORY}/upper", 0o1777)
        bind(source, f"{SHARED_MEMORY}/slot")
        set_read_only(f"{SHARED_MEMORY}/slot", False)
        hidden = held(SHARED_MEMORY)
        try:
            self._overlay(SHARED_MEMORY, real, f"{SHARED_MEMORY}/upper", f"{SHARED_MEMORY}/work")
            self.real[SHARED_MEMORY] = real
        except OSError:
            mount("tmpfs", SHARED_MEMORY, 0, b"tmpfs")
            self.own_folders.append(SHARED_MEMORY)
        return hidden

    def _finish_upper(self, removed: list[str]) -> list[str]:
        """Adds to the restored state what the sweep could not. Returns the real folders that hold some of it."""
        for path in removed:
            os.mknod(self.upper + path, stat.S_IFCHR, 0)
        attribute = "user.overlay.opaque" if self.in_user_namespace else "trusted.overlay.opaque"
        for path in self.emptied:
            os.setxattr(self.upper + path, attribute, b"y")
        holders, folders = [], ["/"]
        for folder in folders:
            entries = {os.path.join(folder, entry.name): entry for entry in os.scandir(self.upper + folder)}
            real = [path for path, entry in entries.items() if entry.is_dir(follow_symlinks=False) and _is_folder(path)]
            merged = [path for path in real if path not in self.emptied]
            holders += [folder] if len(merged) < len(entries) else []
            folders += merged
            make_like(self.upper + folder, folder)
        return holders

    def _find_layer_for(self, folder: str, is_needed: bool) -> None:
        """The widest layer is the truest, since nothing can be renamed from one to another."""
        if self.stays_read_only(folder) and not is_needed:
            return
        points = {point.path for point in isolation.mount_points()}
        for top in down_from(innermost(folder, points) or "/", folder):
            needs_stand_ins = self.in_user_namespace and any(inside(point, top) for point in points)
            is_worth_it = not needs_stand_ins or (top == folder and (is_needed or may_write(top)))
            if top != "/" and is_worth_it and self._cover(top):
                return

    def _cover(self, folder: str) -> bool:
        if folder in self.uncoverable:
            return False
        real = self.real.get(folder) or held(folder)
        number = len(self.layers) + len(self.uncoverable)
        upper, work = self.upper + folder, f"{self.slot}/work-{number}"
        for each in down_from("/", folder):
            if not os.path.isdir(self.upper + each):
                os.mkdir(self.upper + each)
                make_like(self.upper + each, each)
        os.mkdir(work)
        beneath = {point.path for point in isolation.mount_points() if inside(point.path, folder)}
        covered = [point for point in beneath if not innermost(os.path.dirname(point), beneath)]
        try:
            lower = real
            # Outside the first user namespace, the kernel shows no folder without the mounts that are in it.
            if covered and self.in_user_namespace:
                lower = f"{self.in_memory}/stand-ins-{number}"
                covered = _lay_stand_ins(folder, lower)
            self._overlay(folder, lower, upper, work)
        except OSError:
            self.uncoverable.add(folder)
            return False
        self.real[folder] = real
        self.entered.clear()
        self._put_back(folder, covered)
        return True

    def _overlay(self, folder: str, lower: str, upper: str, work: str) -> None:
        layers = [held(each) for each in (lower, upper, work)]
        # With either feature on, the upper layer would hold pointers where a state needs whole files.
        features = "userxattr" if self.in_user_namespace else "redirect_dir=off,metacopy=off"
        options = "lowerdir={},upperdir={},workdir={},index=off,".format(*layers) + features
        # Without `volatile`, each run would end by flushing the whole disk.
        mount("overlay", folder, 0, b"overlay", f"{options},volatile")
        for each in layers:
            release(each)
        self.layers[os.stat(_on_top(folder)).st_dev] = folder

    def _put_back(self, folder: str, paths: list[str]) -> None:
        """What the new layer hides goes on top of it, read-only as it was. The run's own state comes first."""
        for path in paths:
            own = self.upper + path
            if innermost(path, self.emptied) or (os.path.lexists(own) and not _is_folder(own)):
                continue
            relative = inside(path, folder)
            target = f"{_on_top(folder)}/{relative}"
            # One that is out of this user's reach is as well left out.
            with contextlib.suppress(PermissionError, FileNotFoundError):
                bind(f"{self.real[folder]}/{relative}", target)
                if not os.path.isdir(target):
                    self.bound_files.add(path)
        if folder == "/":
            os.chroot(_on_top("/"))


def _on_top(folder: str) -> str:
    """A path leads to the topmost mount, except where it begins."""
    return "/.." if folder == "/" else folder


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _lay_stand_ins(folder: str, into: str) -> list[str]:
    """Copies a folder's links, and makes a mount point for each of its other entries. Returns those."""
    entries = list(os.scandir(folder))
    if len(entries) > MOST_STAND_INS:
        raise OSError(errno.E2BIG, "too many entries")
    os.mkdir(into)
    for entry in entries:
        stand_in = os.path.join(into, entry.name)
        if entry.is_symlink():
            os.symlink(os.readlink(entry.path), stand_in)
        else:
            (os.mkdir if entry.is_dir() else os.mknod)(stand_in)
    return [entry.path for entry in entries if not entry.is_symlink()]
