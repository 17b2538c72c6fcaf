import os
import stat

import pytest

from forebay._errors import ForebayError
from forebay._supervisor.host.pid_file import pid_file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pid"


@pytest.mark.parametrize("stale", [None, "", "junk", "1\n", "self"])
def test_the_file_lasts_as_long_as_the_server(path, stale):
    if stale is not None:
        path.write_text(stale.replace("self", str(os.getpid())))

    with pid_file(str(path)):
        assert path.read_text() == f"{os.getpid()}\n"
        assert stat.S_IMODE(path.stat().st_mode) == 0o644
        assert list(path.parent.iterdir()) == [path]

    assert not path.exists()


def test_a_live_servers_file_blocks_a_start(path):
    with pid_file(str(path)):
        with pytest.raises(ForebayError, match=f"in use by pid {os.getpid()}"), pid_file(str(path)):
            pass

        assert list(path.parent.iterdir()) == [path]


def test_a_successors_file_is_left(path):
    with pid_file(str(path)):
        path.unlink()
        path.write_text(f"{os.getpid()}\n")

    assert path.exists()


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("other", path)])
def test_only_a_regular_file_is_replaced(path, make):
    make(path)

    with pytest.raises(ForebayError, match="not a regular file"), pid_file(str(path)):
        pass


def test_a_missing_directory_is_named(path):
    with pytest.raises(ForebayError, match="there is no directory"), pid_file(f"{path}/a.pid"):
        pass


def test_the_servers_own_errors_pass_through(path):
    for name in (None, str(path)):
        with pytest.raises(FileNotFoundError), pid_file(name):
            raise FileNotFoundError
