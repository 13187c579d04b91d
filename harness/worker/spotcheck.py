"""The client that a training program may import. It is one file so that it can be copied anywhere.

It needs boto3 only for `s3://`. Slow imports wait until they are used, because a restart pays for each of them.
The messages that it exchanges with the trainer are described in protocol.ts.
"""

from __future__ import annotations

import json
import math
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, NoReturn, Union

    PathLike = Union[str, os.PathLike[str]]
    # Key, size and version.
    Listing = list[tuple[str, int, str]]

__all__ = [
    "FailureBudgetError",
    "InjectedFault",
    "all_gather",
    "failure_budget",
    "fetch_checkpoint",
    "fetch_resume_set",
    "get_checkpoint",
    "get_config",
    "get_dataset_shard",
    "get_rank",
    "get_world_size",
    "report",
]


# Inside a trainer


def report(metrics: dict[str, Any], checkpoint: PathLike | None = None) -> None:
    """End an iteration, with a folder of files to add to its checkpoint.

    Returns once every rank has called it, the callbacks have run and the checkpoint is committed.
    """
    with _connected().one_at_a_time:
        _connected().report(metrics, os.fspath(checkpoint) if checkpoint else None)


def get_checkpoint() -> str | None:
    """A local copy of the checkpoint that this attempt restores, or None on a fresh start."""
    return _connected().checkpoint()


def get_dataset_shard(name: str) -> list[Any]:
    """This rank's share of a dataset's rows."""
    worker = _connected()
    names = worker.assignment["datasets"]
    if name not in names:
        raise KeyError(f"There is no dataset {name!r}. The trainer has: {', '.join(names) or 'none'}.")
    return list(worker.wait_for(f"shards/{names.index(name)}-{worker.rank}.json"))


def get_config() -> Any:
    return _connected().assignment["config"]


def get_rank() -> int:
    return _connected().rank


def get_world_size() -> int:
    return int(_connected().assignment["worldSize"])


def all_gather(value: Any) -> list[Any]:
    """Every rank's JSON value, in order of rank. All ranks must call it."""
    with _connected().one_at_a_time:
        answer = _connected().ask({"type": "gather", "text": json.dumps(_plain(value, spell_floats=False))})
    return [json.loads(text) for text in answer["texts"]]


class InjectedFault(Exception):
    """What `faults.throwInWorker` raises."""


class _Worker:
    def __init__(self) -> None:
        import threading

        # Two threads that reported at once would write to one checkpoint.
        self.one_at_a_time = threading.RLock()
        rank = os.environ.get("RANK")
        self.rank = int(rank) if rank else int(os.environ["SM_CURRENT_HOST"].split("-")[1]) - 1
        self.mailbox = _open_store(os.environ["SPOTCHECK_MAILBOX"])
        self.secrets: list[str] = json.loads(os.environ.get("SPOTCHECK_MASKED", "[]"))
        self.struck: set[int] = set()
        self.turn = 0
        self.assignment = self.wait_for("assignment.json")
        self.run = _open_store(self.assignment["runUri"])
        self.iteration = self.assignment["iteration"]

    def report(self, metrics: dict[str, Any], folder: str | None) -> None:
        if not isinstance(metrics, dict):
            raise TypeError(f"report needs a dict of metrics, not {type(metrics).__name__}.")
        iteration, every = self.iteration + 1, self.assignment["uploadEvery"]
        self.strike(iteration, mid_save=False)
        paths = _files_under(folder) if folder and every and iteration % every == 0 else {}
        uploaded = self.upload(paths, iteration) if paths else []
        # Counted only now, since a loop may catch a failed upload and go on, and the driver never hears of that one.
        self.iteration = iteration
        answer = self.ask({"type": "report", "metrics": metrics, "uploaded": uploaded})
        if "digestsOf" in answer:
            digests = [_digest(paths[name]) if name in paths else None for name in answer["digestsOf"]]
            self.ask({"type": "digests", "digests": digests})

    def upload(self, paths: dict[str, str], iteration: int) -> list[dict[str, Any]]:
        files = [{"name": name, "size": os.path.getsize(path)} for name, path in paths.items()]
        destination = f"checkpoint_{iteration:06}{self.assignment['folderSuffix']}"
        moves = [(path, f"{destination}/{name}") for name, path in paths.items()]
        half = len(moves) // 2

        def tear() -> None:
            self.run.each(self.run.upload, moves[:half])
            path, key = moves[half]
            with open(path, "rb") as file:
                self.run.write(key, file.read(min(os.path.getsize(path) // 2, 2**23)))

        self.strike(iteration, mid_save=True, tear=tear)
        self.run.each(self.run.upload, moves)
        return files

    def checkpoint(self) -> str | None:
        stored = self.assignment.get("checkpoint")
        if not stored:
            return None
        copy = os.path.join(os.environ.get("TMPDIR", "/tmp"), f"checkpoint-{os.urandom(8).hex()}")
        _download(self.run, [(f"{stored['folder']}/{name}", _inside(copy, name)) for name in stored["files"]])
        return copy

    def strike(self, iteration: int, mid_save: bool, tear: Callable[[], None] = lambda: None) -> None:
        here = (self.rank, iteration, mid_save)
        for index, fault in enumerate(self.assignment["faults"]):
            aim = (fault.get("rank", 0), fault["atIteration"], fault.get("midSave", False))
            if aim != here or index in self.struck:
                continue
            self.struck.add(index)
            tear()
            self.note(f"fault-{index}", type="fault", index=index)
            if fault["kind"] == "worker-kill":
                os.kill(os.getpid(), 9)
            while fault["kind"] != "worker-throw":
                time.sleep(60)
            raise InjectedFault(f"injected at iteration {iteration}")

    def send(self, message: dict[str, Any]) -> None:
        self.mailbox.write(f"up/{self.rank}-{self.turn}.json", json.dumps(_plain(message)).encode())
        self.turn += 1

    def ask(self, message: dict[str, Any]) -> Any:
        self.send(message)
        return self.wait_for(f"down/{self.turn - 1}.json")

    def note(self, file: str, /, **note: Any) -> None:
        self.mailbox.write(f"notes/{file}.json", json.dumps({"at": time.time() * 1000, **note}).encode())

    def wait_for(self, key: str) -> Any:
        start, looks = time.monotonic(), 0
        while (text := self.mailbox.read(key)) is None:
            looks += 1
            # The driver removes the mailbox when it gives an attempt up.
            if looks % 20 == 0 and self.mailbox.read("assignment.json") is None:
                os._exit(1)
            waited = time.monotonic() - start
            remote = isinstance(self.mailbox, _S3Store)
            time.sleep(min(max(waited / 8, 0.005), 2) if remote else min(max(waited / 20, 0.001), 0.025))
        return json.loads(text, object_hook=self.revive)

    def revive(self, value: dict[str, Any]) -> Any:
        if isinstance(value.get("$float"), str):
            return float(value["$float"])
        if isinstance(value.get("$secret"), str):
            self.secrets.append(os.environ.get(value["$secret"], ""))
            return json.loads(self.secrets[-1]) if value.get("json") else self.secrets[-1]
        return value

    def hide_secrets(self, text: str) -> str:
        for secret in filter(None, self.secrets):
            text = text.replace(secret, "***")
        return text


_worker: _Worker | None = None


def _connected() -> _Worker:
    if _worker is None:
        raise RuntimeError("This call works only in a loop that a spotcheck trainer started.")
    return _worker


def _plain(value: Any, spell_floats: bool = True) -> Any:
    """Tensors and NumPy values become lists and numbers, and NaN gets a spelling that JSON allows."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(inner, spell_floats) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(inner, spell_floats) for inner in value]
    if spell_floats and isinstance(value, float) and not math.isfinite(value):
        return {"$float": json.dumps(value)}
    return value


def _files_under(folder: str) -> dict[str, str]:
    """Each file's path, by its name in the checkpoint. None is passed over in silence."""

    def refuse(error: OSError) -> NoReturn:
        raise error

    walked = os.walk(folder, onerror=refuse, followlinks=True) if os.path.isdir(folder) else []
    paths = {}
    for path in sorted(os.path.join(at, name) for at, _, names in walked for name in names):
        name = os.fsencode(os.path.relpath(path, folder))
        try:
            paths[name.decode()] = path
        except UnicodeDecodeError:
            spelled = name.decode(errors="backslashreplace")
            raise ValueError(f"The name of {spelled} is not UTF-8, so it cannot be stored. Rename it.") from None
    if not paths:
        raise ValueError(f"The checkpoint {folder} must be a folder with at least one file in it.")
    return paths


def _digest(path: str) -> str:
    import hashlib

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


def _run_loop(path: str) -> NoReturn:
    global _worker
    import runpy

    worker = _worker = _Worker()
    os.environ.update(RANK=str(worker.rank), WORLD_SIZE=str(get_world_size()))
    os.environ.setdefault("LOCAL_RANK", "0")
    sys.argv = [path]
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    worker.send({"type": "ready"})
    try:
        runpy.run_path(path, run_name="__main__")
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code not in (None, 0):
            import traceback

            message, trace = worker.hide_secrets(str(error)), worker.hide_secrets(traceback.format_exc())
            print(trace, file=sys.stderr, flush=True)
            name = type(error).__name__
            worker.note(f"error-{worker.rank}", type="error", rank=worker.rank, name=name, message=message, trace=trace)
            # A thread that is stuck in a collective would hold up a normal exit.
            os._exit(1)
    worker.send({"type": "done"})
    sys.exit(0)


# Storage


class _FolderStore:
    def __init__(self, root: str) -> None:
        self.root = root

    def read(self, key: str) -> bytes | None:
        try:
            with open(os.path.join(self.root, key), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, key: str, content: bytes) -> None:
        with open(self._partial(key), "wb") as file:
            file.write(content)
        os.replace(file.name, os.path.join(self.root, key))

    def upload(self, path: str, key: str) -> None:
        import shutil

        os.replace(shutil.copyfile(path, self._partial(key)), os.path.join(self.root, key))

    def download(self, key: str, path: str) -> None:
        import shutil

        shutil.copyfile(os.path.join(self.root, key), path)

    def each(self, move: Callable[[str, str], None], pairs: Iterable[tuple[str, str]]) -> None:
        for pair in pairs:
            move(*pair)

    def _partial(self, key: str) -> str:
        path = os.path.join(self.root, f"{key}.{os.getpid()}.spotcheck-partial")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path


class _S3Store:
    def __init__(self, uri: str) -> None:
        import boto3
        from botocore.config import Config

        self.uri = uri
        self.bucket, _, folder = uri[len("s3://") :].partition("/")
        self.prefix = folder and f"{folder}/"
        self.client = boto3.client("s3", config=Config(max_pool_connections=32))

    def read(self, key: str) -> bytes | None:
        try:
            return bytes(self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read())
        except self.client.exceptions.NoSuchKey:
            return None

    def write(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content)

    def upload(self, path: str, key: str) -> None:
        self.client.upload_file(path, self.bucket, self.prefix + key)

    def download(self, key: str, path: str) -> None:
        self.client.download_file(self.bucket, self.prefix + key, path)

    def each(self, move: Callable[[str, str], None], pairs: Iterable[tuple[str, str]]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda pair: move(*pair), pairs))

    def objects_at(self, key: str) -> Listing:
        """One object, or else all that lie in the folder of that name."""
        try:
            if key:
                head = self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)
                return [(key, head["ContentLength"], head["ETag"])]
        except self.client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                raise
        folder = self.prefix + (key and f"{key}/")
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=folder)
        found = [item for page in pages for item in page.get("Contents", []) if not item["Key"].endswith("/")]
        return [(item["Key"][len(self.prefix) :], item["Size"], item["ETag"]) for item in found]


def _open_store(uri: str) -> _FolderStore | _S3Store:
    return _S3Store(uri) if uri.startswith("s3://") else _FolderStore(_path_of(uri))


def _path_of(file_uri: str) -> str:
    path = file_uri[len("file://") :].removeprefix("localhost")
    if "%" not in path:
        return path
    from urllib.parse import unquote

    return unquote(path)


def _inside(folder: str, key: str) -> str:
    path = os.path.normpath(os.path.join(folder, key.lstrip("/")))
    if os.path.commonpath([folder, path]) != folder:
        raise ValueError(f"The key {key!r} points outside its folder. Rename that object.")
    return path


def _download(store: _FolderStore | _S3Store, moves: list[tuple[str, str]]) -> None:
    for folder in {os.path.dirname(path) for _, path in moves}:
        os.makedirs(folder, exist_ok=True)
    store.each(store.download, moves)


# Fetching stored weights


def fetch_checkpoint(uri: PathLike | None, cache_dir: PathLike | None = None) -> str | None:
    """The local path of a file or folder in S3, downloaded once for each host. A local path passes through."""
    return _fetch(uri, cache_dir, lambda segments: (segments[:-1], {segments[-1]: True}))


def fetch_resume_set(
    uri: PathLike | None, cache_dir: PathLike | None = None, parts: Sequence[str] | None = None
) -> str | None:
    """Fetch `run/model/it_100.pt` with `run/optim/it_100.pt` and the rest, and return the named member's path.

    The first of `parts` names the set, and a closing "?" marks an optional one.
    """
    default = os.environ.get("SPOTCHECK_RESUME_PARTS") or "model optim scheduler trainer extra?"
    required = {part.rstrip("?"): not part.endswith("?") for part in parts or default.replace(",", " ").split()}
    naming = [name for index, name in enumerate(required) if index == 0 or not required[name]]

    def plan(segments: list[str]) -> tuple[list[str], dict[str, bool]]:
        places = [index for index, segment in enumerate(segments[:-1]) if segment in naming]
        if not places:
            raise ValueError(f"{uri} does not name a resume set. Give a member under {'/ or '.join(naming)}/.")
        named, *tail = segments[places[-1] :]
        order = [named, *(name for name in required if name != named)]
        return segments[: places[-1]], {"/".join([name, *tail]): required[name] or name == named for name in order}

    return _fetch(uri, cache_dir, plan)


def _fetch(
    given: PathLike | None, cache_dir: PathLike | None, plan: Callable[[list[str]], tuple[list[str], dict[str, bool]]]
) -> str | None:
    """`plan` gives the folder that the cache entry mirrors, and whether each key in it is required."""
    if not given:
        return None
    uri = os.fspath(given)
    scheme, is_uri, rest = uri.partition("://")
    if not is_uri or scheme.lower() == "file":
        return _path_of(uri) if is_uri else uri
    if scheme.lower() != "s3":
        raise ValueError(f'{uri} has the unknown scheme "{scheme}". Use s3://, file:// or a plain path.')

    bucket, _, key = rest.partition("/")
    base, members = plan(key.rstrip("/").split("/"))
    store = _S3Store("/".join([f"s3://{bucket}", *base]))
    found = {member: store.objects_at(member) for member in members}
    missing = [f"{store.uri}/{member}" for member, required in members.items() if required and not found[member]]
    if missing:
        raise FileNotFoundError(f"There is nothing at {' or '.join(missing)}.")
    entry = _cached(store, [item for listing in found.values() for item in listing], _cache_root(cache_dir))
    return _inside(entry, next(iter(members)))


def _cache_root(configured: PathLike | None) -> str:
    env = os.environ
    if env.get("SAGEMAKER", "").strip().lower() == "enabled":
        return os.path.abspath(env.get("SPOTCHECK_SCRATCH_ROOT") or "/tmp/spotcheck-scratch")
    default = os.path.join(env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "spotcheck")
    return os.path.abspath(configured or env.get("SPOTCHECK_CACHE_DIR") or default)


def _cached(store: _S3Store, objects: Listing, root: str) -> str:
    """The same entries and the same lock as checkpoints/cache.ts, so the two languages share a cache."""
    import contextlib
    import glob
    import hashlib
    import shutil

    lines = sorted(f"{key}\0{size}\0{version}\n".encode() for key, size, version in objects)
    name = hashlib.sha256(f"{store.uri}\n".encode() + b"".join(lines)).hexdigest()[:32]
    entry = os.path.join(root, "checkpoints-v1", name)

    def has_sizes(folder: str) -> bool:
        paths = [(_inside(folder, key), size) for key, size, _ in objects]
        return all(os.path.isfile(path) and os.path.getsize(path) == size for path, size in paths)

    def stamp_of(key: str) -> int:
        return 10**9 + 2 * int(hashlib.sha256(f"{name}/{key}".encode()).hexdigest()[:6], 16)

    def has_stamps(folder: str) -> bool:
        return all(os.path.getmtime(_inside(folder, key)) == stamp_of(key) for key, _, _ in objects)

    def stamp(folder: str) -> None:
        """Give each file a time of its own, which any write replaces. Where none can be set, sizes alone decide."""
        with contextlib.suppress(OSError):
            for key, _, _ in objects:
                os.utime(_inside(folder, key), (time.time(), stamp_of(key)))
            if has_stamps(folder):
                open(f"{entry}.stamped", "w").close()

    def is_whole() -> bool:
        # Another process may set the entry aside meanwhile.
        with contextlib.suppress(FileNotFoundError):
            if has_sizes(entry):
                if os.path.exists(f"{entry}.stamped"):
                    return has_stamps(entry)
                # An earlier release fetched it.
                stamp(entry)
                return True
        return False

    if is_whole():
        return entry
    release = _lock(f"{entry}.lock")
    partial = f"{entry}.partial-{os.urandom(8).hex()}"
    try:
        if is_whole():
            return entry
        for left in glob.glob(f"{glob.escape(entry)}.partial-*"):
            shutil.rmtree(left, ignore_errors=True)
        # A program may have saved into the folder that it fetched, so an entry that has changed is never deleted.
        if os.path.exists(entry):
            aside = f"{entry}.changed-{os.urandom(8).hex()}"
            os.rename(entry, aside)
            notice = f"Files in {entry} have changed, so they are fetched again. What it held is now in {aside}."
            print(f"spotcheck: {notice}", file=sys.stderr)
        _download(store, [(key, _inside(partial, key)) for key, _, _ in objects])
        if not has_sizes(partial):
            raise OSError(f"The objects at {store.uri} changed while they were downloaded. Try again.")
        stamp(partial)
        if not is_whole():
            os.rename(partial, entry)
        return entry
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        release()


def _lock(path: str) -> Callable[[], None]:
    """A folder whose holder touches it every second. One that is left alone for five belongs to a dead process."""
    import contextlib
    import threading

    while True:
        try:
            os.makedirs(path)
            break
        except FileExistsError:
            with contextlib.suppress(FileNotFoundError):
                if time.time() - os.path.getmtime(path) > 5:
                    os.rmdir(path)
            time.sleep(0.1)

    released = threading.Event()

    def hold() -> None:
        with contextlib.suppress(FileNotFoundError):
            while not released.wait(1):
                os.utime(path)
            os.rmdir(path)

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()

    def release() -> None:
        released.set()
        holder.join()

    return release


# A failure budget


class FailureBudgetError(Exception):
    def __init__(self, what: str, failures: int, calls: int) -> None:
        super().__init__(f"{what} failed {failures} of {calls} calls, which is over its failure budget")
        self.failures, self.calls = failures, calls


def failure_budget(
    function: Callable[..., Any] | None = None,
    *,
    default: Any = None,
    default_factory: Callable[[], Any] | None = None,
    min_calls: int = 10,
    max_failure_rate: float = 0.2,
) -> Callable[..., Any]:
    """Let flaky side work, such as evaluation or logging, fail now and then without ending the training.

    A failure is logged and gives the default, until `min_calls` were made and more than `max_failure_rate` failed.
    """
    import concurrent.futures
    import functools
    import inspect
    import logging
    import threading

    if not (0 <= max_failure_rate <= 1 and min_calls >= 0):
        raise ValueError("max_failure_rate is a share from 0 to 1, and min_calls cannot be negative.")

    def wrap(work: Callable[..., Any]) -> Callable[..., Any]:
        what = getattr(work, "__qualname__", "A function")
        counts, counting = [0, 0], threading.Lock()

        def count(failed: bool) -> tuple[int, int]:
            with counting:
                counts[:] = counts[0] + failed, counts[1] + 1
                return counts[0], counts[1]

        # KeyboardInterrupt and asyncio's cancellation are no Exceptions, so they never get here.
        def absorb(error: Exception) -> Any:
            if isinstance(error, concurrent.futures.CancelledError):
                raise error
            failures, calls = count(failed=True)
            if calls >= min_calls and failures / calls > max_failure_rate:
                raise FailureBudgetError(what, failures, calls) from error
            message = "%s failed (%d of %d calls), and training goes on"
            logging.getLogger("spotcheck").warning(message, what, failures, calls, exc_info=error)
            return default_factory() if default_factory else default

        async def settle(pending: Any) -> Any:
            try:
                result = await pending
            except Exception as error:
                return absorb(error)
            count(failed=False)
            return result

        def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                result = work(*args, **kwargs)
            except Exception as error:
                return absorb(error)
            if inspect.isawaitable(result):
                return settle(result)
            count(failed=False)
            return result

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            return await settle(work(*args, **kwargs))

        return functools.wraps(work)(guarded_async if inspect.iscoroutinefunction(work) else guarded)

    return wrap(function) if function else wrap


if __name__ == "__main__":
    # The loop's `import spotcheck` must find this module, not load a second one.
    sys.modules["spotcheck"] = sys.modules["__main__"]
    _run_loop(sys.argv[1])
