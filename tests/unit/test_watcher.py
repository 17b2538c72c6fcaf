import os
import py_compile
import shutil
import time
from contextlib import ExitStack

import pytest

from forebay._supervisor.reloads import source_tree
from forebay._supervisor.reloads import watcher as watcher_module
from forebay._supervisor.reloads.watcher import SourceWatcher, watch_touches
from tests.unit.loop import open_loop


class Watch:
    def __init__(self, workspace, stack):
        self._workspace = workspace
        self.loop = stack.enter_context(open_loop())
        self.reported = []

    def source(self, *flags, app="main:app"):
        settings = self._workspace.settings(*flags, app=app)
        return SourceWatcher(settings, self.loop, self.reported.append)

    def touches(self, *paths):
        watch_touches(list(map(os.path.abspath, paths)), self.loop, self.reported.append)

    def changes(self, seconds=5):
        self.loop.skip(seconds)
        changes = list(map(os.path.relpath, self.reported))
        self.reported.clear()
        return changes


@pytest.fixture
def watch(workspace):
    with ExitStack() as stack:
        yield Watch(workspace, stack)


def test_a_touch_a_creation_and_a_replacement_count_but_not_a_deletion(watch, workspace):
    watch.touches("stamp")
    assert watch.changes() == []

    workspace.write("stamp")
    assert watch.changes() == ["stamp"]
    os.utime("stamp", (1, 1))
    assert watch.changes() == ["stamp"]
    shutil.copy2("stamp", "copy")
    os.replace("copy", "stamp")
    assert watch.changes() == ["stamp"]
    os.unlink("stamp")
    assert watch.changes() == []


@pytest.mark.parametrize("path", ["current", "current/stamp"])
def test_moving_a_symlink_is_a_touch(watch, workspace, path):
    workspace.write("one/stamp")
    os.mkdir("two")
    os.link("one/stamp", "two/stamp")
    os.symlink("one", "current")
    watch.touches(path)
    workspace.write("one/__pycache__/a.pyc")
    assert watch.changes() == []

    os.symlink("two", "next")
    os.replace("next", "current")

    assert watch.changes() == [path]


def test_edits_new_files_renames_and_deletions(watch, workspace):
    workspace.write("pkg/a.py", "x = 1")
    watch.source()
    assert watch.changes() == []

    workspace.write("pkg/a.py", "x = 2")
    assert watch.changes() == ["pkg/a.py"]
    workspace.write("new/b.py")
    assert watch.changes() == ["new/b.py"]
    workspace.write("pkg/.a.tmp", "x = 3").replace("pkg/a.py")
    assert watch.changes() == ["pkg/a.py"]
    shutil.rmtree("new")
    assert watch.changes() == ["new/b.py"]


def test_an_edit_that_leaves_the_files_times_as_they_were(watch, workspace, monkeypatch):
    path = str(workspace.write("a.py", "x = 1"))
    before, stat, now = os.stat(path), os.stat, time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    watch.source()
    monkeypatch.setattr(
        os, "stat", lambda name, **how: before if name == path else stat(name, **how)
    )

    workspace.write("a.py", "x = 2")

    assert watch.changes() == ["a.py"]


def test_the_next_import_sees_an_edit_of_the_same_size_and_second(watch, workspace):
    times = workspace.write("a.py", "x = 1").stat()
    py_compile.compile("a.py")
    watch.source()
    workspace.write("a.py", "x = 2")
    os.utime("a.py", ns=(times.st_atime_ns, times.st_mtime_ns))

    assert watch.changes() == ["a.py"]
    assert workspace.output_of("import a; print(a.x)") == "2"


def test_what_is_not_source_is_ignored(watch, workspace):
    workspace.write("env/pyvenv.cfg")
    workspace.write("conda/conda-meta/history")
    watch.source()

    for directory in (".git", "__pycache__", "web/node_modules", "env/lib", "conda/lib"):
        workspace.write(f"{directory}/a.py")
    for name in ("a.txt", ".#a.py", "#a.py#", "a.py~", ".a.py.swp", "flycheck_a.py"):
        workspace.write(name)
    os.mkfifo("pipe.py")

    assert watch.changes() == []


def test_a_file_that_leaves_the_tree_is_forgotten(watch, workspace):
    watch.source()
    workspace.write("env/a.py")
    assert watch.changes() == ["env/a.py"]

    workspace.write("env/pyvenv.cfg")

    assert watch.changes() == []


def test_the_apps_other_places_are_watched(watch, workspace):
    names = ["site/a.py", "lib/b.py", "entry/c.py", "vars.env", ".elsewhere/d.py"]
    for name in (*names, "unrelated.py"):
        workspace.write(name)
    flags = ["--chdir=site", "--pythonpath=../lib", "--env-file=vars.env"]
    watch.source(*flags, app="../entry/main.py").add([os.path.abspath(names[-1])])
    workspace.write("unrelated.py", "A=1")
    assert watch.changes() == []

    for name in names:
        workspace.write(name, "A=1")
        assert watch.changes() == [name]


def test_loops_and_unreadable_directories_are_survived(watch, workspace, monkeypatch):
    workspace.write("pkg/a.py")
    workspace.write("secret/b.py")
    for target, link in (("..", "pkg/up"), ("knot", "knot"), ("knot.py", "knot.py")):
        os.symlink(target, link)
    scandir = os.scandir

    def refuse_secret(path):
        if str(path).endswith("/secret"):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_secret)
    watch.source()
    assert watch.changes() == []

    workspace.write("pkg/a.py", "x")
    assert watch.changes() == ["pkg/a.py"]


def test_a_shortage_of_descriptors_is_no_change(watch, workspace, monkeypatch):
    def fail(_):
        raise OSError(24, "Too many open files")

    workspace.write("a.py")
    watch.source()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", fail)
        assert watch.changes() == []

    assert watch.changes() == []


def test_a_burst_of_saves_is_one_change(watch, workspace):
    watch.source()

    for number in range(10):
        workspace.write(f"a{number}.py")
        watch.loop.skip(0.05)

    assert watch.changes() == ["a0.py"]


def test_a_tree_too_large_for_one_slice_is_scanned_in_many(watch, workspace, monkeypatch):
    monkeypatch.setattr(watcher_module, "_FIRST_SLICE", 0)
    monkeypatch.setattr(watcher_module, "_SLICE", 0)
    for number in range(10):
        workspace.write(f"pkg{number}/a.py")
    watch.source()
    assert watch.changes(20) == []

    workspace.write("pkg9/a.py", "x")
    assert watch.changes(20) == ["pkg9/a.py"]
    workspace.write("pkg9/a.py", "y")
    assert watch.changes(0.5) == ["pkg9/a.py"]


def test_files_beyond_the_limit_cause_no_reloads(watch, workspace, monkeypatch):
    monkeypatch.setattr(source_tree, "MAX_WATCHED", 5)
    for number in range(10):
        workspace.write(f"pkg{number}/a.py")
        workspace.write(f"pkg{number}/b.py")
    watch.source()

    assert watch.changes() == []
