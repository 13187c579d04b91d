"""The supervisor's rules and accounts of files."""

import os

import footprint
import guard
import pytest
from ledger import Ledger
from markers import SUFFIX, Markers
from paths import down_from, innermost, inside, nearest_folder, resolved

REPLACES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


@pytest.mark.parametrize(
    "path, folder, expected",
    [("/a/b", "/a", "b"), ("/a", "/a/", ""), ("/ab", "/a", None), ("/a", "/", "a"), ("/a", None, None)],
)
def test_a_path_is_inside_a_folder_by_whole_names(path, folder, expected):
    assert inside(path, folder) == expected


def test_the_folders_above_a_path(tmp_path):
    assert innermost("/a/b/c", ["/", "/a/b", "/a", "/a/b/cd"]) == "/a/b"
    assert innermost("/a", ["/b"]) is None
    assert down_from("/a", "/a/b/c") == ["/a", "/a/b", "/a/b/c"]
    assert nearest_folder(f"{tmp_path}/not/yet") == str(tmp_path)


def test_the_last_link_is_followed_only_on_request(tmp_path):
    (tmp_path / "real/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/deep")
    assert resolved(f"{tmp_path}/link", False) == f"{tmp_path}/link"
    assert resolved(f"{tmp_path}/link", True) == resolved(f"{tmp_path}/link/", False) == f"{tmp_path}/real/deep"
    assert resolved(f"{tmp_path}/link/../x", False) == f"{tmp_path}/real/x"


def ledger_of(**settings):
    return Ledger({"folder": "/project/out", "workingFolder": "/project", **settings})


def test_a_save_elsewhere_goes_by_its_whole_path():
    ledger = ledger_of(isSaved={"/runs": True, "/runs/data": False})
    paths = "/project/out/a", "/runs/a", "/runs/data/a", "/runs/__pycache__/a", "/etc/a"
    assert [ledger.in_checkpoint(path) for path in paths] == ["a", "/runs/a", None, None, None]


def test_only_an_open_that_could_show_the_content_is_a_read():
    ledger = ledger_of()
    for name, flags in {"read": os.O_RDONLY, "db": os.O_RDWR, "new": REPLACES, "listed": os.O_DIRECTORY}.items():
        ledger.opened(f"/project/out/{name}", flags)
    summary = ledger.summary()
    assert (summary["reads"], summary["workReads"]) == (["db", "read"], ["out/db", "out/read"])
    assert summary["truncated"] == ["/project/out/new"]


def test_writes_are_counted_and_a_log_only_once():
    ledger = ledger_of()
    for _ in range(2):
        ledger.written("/project/out/tmp", "open", appends=False)
        ledger.written("/project/out/save", "rename", appends=False)
        ledger.written("/logs/log", "open", appends=True)
        ledger.written("/logs/save", "open", appends=False)
    summary = ledger.summary()
    assert (summary["writes"], summary["made"], summary["renamedTo"]) == (2, ["tmp"], ["save"])
    assert summary["writesElsewhere"] == {"/logs/log": 1, "/logs/save": 2}


def test_a_file_is_sought_if_an_earlier_run_wrote_its_like_and_this_one_did_not():
    ledger = ledger_of(watched=["/tmp/state-#"])
    ledger.written("/tmp/state-1", "open", appends=False)
    for path in "/tmp/state-1", "/tmp/state-20", "/tmp/other":
        ledger.opened(path, os.O_RDONLY)
    ledger.opened("/tmp/state-3", os.O_RDWR | os.O_CREAT)
    assert ledger.summary()["sought"] == ["/tmp/state-20"]


def paths_of(touched, wanted):
    return [path for way, path, _, _ in touched.summary() if way == wanted]


def test_what_a_run_wrote_itself_shows_it_nothing():
    touched = footprint.Footprint()
    touched.note_open("own", REPLACES)
    touched.note_open("own", os.O_RDONLY)
    touched.note_open("lock", REPLACES | os.O_EXCL)
    touched.note_open(None, os.O_RDONLY)
    assert (paths_of(touched, "replaced"), paths_of(touched, "opened")) == (["own"], ["lock"])


def test_a_folder_is_cleared_only_if_nothing_in_it_was_used():
    touched = footprint.Footprint()
    touched.note_open("read/a", os.O_RDONLY)
    touched.note("moved", "moved/a")
    for folder in "read", "moved", "stale":
        touched.note_folder_removed(folder)
    touched.note("looked", "stale/new")
    assert (paths_of(touched, "cleared"), paths_of(touched, "looked")) == (["stale"], [])


def test_a_footprint_that_is_too_large_is_not_given_in_part(monkeypatch):
    monkeypatch.setattr(footprint, "MOST_TOUCHES", 1)
    touched = footprint.Footprint()
    touched.note("looked", "a")
    assert touched.summary()
    touched.note("looked", "b")
    assert touched.summary() is None


def test_the_deepest_folder_says_what_may_change():
    writable = {"/": False, "/slot": True, "/slot/data": False}
    rules = guard.Guard({"isWritable": writable, "hidden": "/real", "home": {"mirror": "/slot/home", "real": "/home"}})
    paths = "/slot/a", "/slot/home/.cache/a", "/slot/data/a", "/slots", "/slot/home/thesis"
    assert [rules.allows(path, creates=True) for path in paths] == [True, True, False, False, False]
    assert rules.hides("/real/a") and not rules.hides("/really")


def test_only_shared_memory_that_the_run_made_may_change_and_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "SHARED_MEMORY", str(tmp_path))
    rules = guard.Guard({"isWritable": {"/": False}})
    (tmp_path / "anothers").touch()
    assert not rules.allows(f"{tmp_path}/anothers", creates=True)
    assert rules.allows(f"{tmp_path}/own", creates=True)
    (tmp_path / "own").touch()
    assert rules.allows(f"{tmp_path}/own", creates=False)
    rules.tidy_up()
    assert os.listdir(tmp_path) == ["anothers"]


def test_a_cache_is_copied_before_it_changes(tmp_path):
    real, mirror = tmp_path / "real", tmp_path / "mirror"
    (real / ".cache").mkdir(parents=True)
    mirror.mkdir()
    for name in "changed", "other":
        (real / ".cache" / name).write_text("old")
    (mirror / ".cache").symlink_to(real / ".cache")
    rules = guard.Guard({"isWritable": {"/": False}, "home": {"mirror": str(mirror), "real": str(real)}})
    rules.copy_cache(f"{mirror}/.cache/changed", changes_content=True, keeps_content=True)
    with open(mirror / ".cache/changed", "a") as file:
        file.write(" and new")
    assert [(home / ".cache/changed").read_text() for home in (real, mirror)] == ["old", "old and new"]
    assert (mirror / ".cache/other").is_symlink()


def test_markers_lie_beside_the_files_that_this_run_wrote(tmp_path):
    markers = Markers()
    for name in "new", "restored", f"gone{SUFFIX}":
        (tmp_path / name).touch()
    (tmp_path / "folder").mkdir()
    os.utime(tmp_path / "restored", (0, 0))
    assert markers.lay_in(str(tmp_path)) == markers.lay_in(str(tmp_path)) == [f"new{SUFFIX}"]
    assert sorted(os.listdir(tmp_path)) == ["folder", "new", f"new{SUFFIX}", "restored"]
