import os
import socket
import struct

import pytest
from arguments import AT_FDCWD, command_words, paths_written_by_submit, socket_addresses, writes_at_the_end
from calls import address_of, call, socket_address


def test_a_path_starts_from_the_folder_that_the_call_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = os.open(tmp_path.parent, os.O_RDONLY)
    path_of = lambda at, path: call("openat", at, address_of(path)).path((0, 1))  # noqa: E731
    # A register holds the negative number unsigned.
    assert path_of(AT_FDCWD % 2**64, b"a/../b") == f"{tmp_path}/a/../b"
    assert path_of(folder, b"b") == f"{tmp_path.parent}/b"
    assert path_of(folder, b"") == str(tmp_path.parent)
    assert path_of(folder, b"/\xff") == os.fsdecode(b"/\xff")
    os.close(folder)


def test_the_callers_own_files_are_not_taken_for_the_supervisors():
    held = call("open")._replace(thread=7)
    paths = "/proc/self/fd/3", "/proc/thread-self/cwd", "/dev/fd/3", "/proc/selfish/a"
    assert [held.absolute(each) for each in paths] == ["/proc/7/fd/3", "/proc/7/cwd", "/proc/7/fd/3", "/proc/selfish/a"]


def test_each_way_to_open_gives_its_flags():
    how = address_of(struct.pack("Q", os.O_RDWR))
    assert call("openat", 0, 0, os.O_APPEND, kind="open", subject=(0, 1)).open_flags() == os.O_APPEND
    assert call("openat2", 0, 0, how, kind="open", subject=(0, 1)).open_flags() == os.O_RDWR
    assert call("creat").open_flags() & os.O_TRUNC
    assert call("unlink", 0, 5, kind="delete", subject=(None, 0)).open_flags() == 0


def test_a_commands_words_end_at_the_null():
    table = struct.pack("4Q", address_of(b"sbatch"), address_of(b"job.sh"), 0, address_of(b"HOME=/"))
    assert command_words(call("execve", 0, address_of(table), subject=(None, 0))) == ["sbatch", "job.sh"]


@pytest.mark.parametrize(
    "given, expected",
    [
        (("127.0.0.1", 80), (socket.AF_INET, "127.0.0.1", 80)),
        (("::1", 65535), (socket.AF_INET6, "::1", 65535)),
        (("/run/a\0junk",), (socket.AF_UNIX, "/run/a", 0)),
        (("\0abstract",), (socket.AF_UNIX, "@abstract", 0)),
    ],
)
def test_an_address_is_found_in_each_call_that_takes_one(given, expected):
    raw = socket_address(*given)
    message = struct.pack("QI", address_of(raw), len(raw)).ljust(64, b"\0")
    assert socket_addresses(call("connect", 3, address_of(raw), len(raw))) == [expected]
    assert socket_addresses(call("sendto", 3, 0, 0, 0, address_of(raw), len(raw))) == [expected]
    assert socket_addresses(call("sendmmsg", 3, address_of(message + bytes(64) + message), 3)) == [expected] * 2


def test_writes_are_told_from_reads_and_appends_from_overwrites(tmp_path):
    with open(tmp_path / "save", "wb", buffering=0) as file:
        requests = [address_of(bytes(16) + struct.pack("HhI", operation, 0, file.fileno())) for operation in (0, 1)]
        submit = call("io_submit", 0, 2, address_of(struct.pack("2Q", *requests)))
        assert paths_written_by_submit(submit) == [file.name]
        file.write(b"ab")
        assert writes_at_the_end(call("write", file.fileno(), subject=0))
        assert not writes_at_the_end(call("pwrite64", file.fileno()))
        file.seek(1)
        assert not writes_at_the_end(call("write", file.fileno(), subject=0))
