import errno
import os
import socket

import pytest

from forebay import _procfs
from forebay._errors import ForebayError
from forebay._listeners import open_listeners

needs_ipv6 = pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="no IPv6")
needs_proc = pytest.mark.linux("only /proc shows who has a socket")


@pytest.fixture
def listen(workspace):
    opened = []

    def listen(*binds):
        listeners = open_listeners(binds)
        opened.extend(listeners)
        return listeners

    yield listen
    for listener in opened:
        listener.close()


def port_of(listener):
    return listener.socket.getsockname()[1]


def connect(host, port):
    socket.create_connection((host, port)).close()


def test_tcp_listener(listen):
    [listener] = listen("127.0.0.1:0")

    assert listener.url == f"http://127.0.0.1:{port_of(listener)}"
    assert not listener.socket.getblocking()
    assert not listener.socket.get_inheritable()
    connect("127.0.0.1", port_of(listener))


@needs_ipv6
def test_all_addresses_take_both_families(listen):
    [listener] = listen(":0")

    connect("127.0.0.1", port_of(listener))
    connect("::1", port_of(listener))


@needs_ipv6
def test_both_wildcards_can_share_a_port(listen):
    [probe] = listen(":0")
    port = port_of(probe)
    probe.close()

    listeners = listen(f"[::]:{port}", f"0.0.0.0:{port}")

    assert [each.url for each in listeners] == [f"http://[::]:{port}", f"http://0.0.0.0:{port}"]


def test_all_addresses_without_ipv6(listen, monkeypatch):
    class Ipv4Only(socket.socket):
        def __init__(self, family, kind):
            if family == socket.AF_INET6:
                raise OSError(errno.EAFNOSUPPORT, "no IPv6")
            super().__init__(family, kind)

    monkeypatch.setattr(socket, "socket", Ipv4Only)

    [listener] = listen(":0")

    assert listener.url == f"http://0.0.0.0:{port_of(listener)}"


@needs_ipv6
def test_name_listens_on_each_address_at_one_port(listen, monkeypatch):
    found = [(socket.AF_INET6, 0, 0, "", ("::1", 0)), (socket.AF_INET, 0, 0, "", ("127.0.0.1", 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: found)

    listeners = listen("localhost:0")

    port = port_of(listeners[0])
    assert [each.url for each in listeners] == [f"http://127.0.0.1:{port}", f"http://[::1]:{port}"]


def test_unknown_host(listen, monkeypatch):
    def fail(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", fail)

    with pytest.raises(ForebayError, match="unknown host 'locahost'"):
        listen("locahost:0")


@pytest.mark.parametrize(
    ("code", "message"),
    [(errno.EACCES, "use a port from 1024 up"), (errno.EADDRNOTAVAIL, "has no such address")],
)
def test_refused_bind(listen, monkeypatch, code, message):
    def refuse(self, name):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(socket.socket, "bind", refuse)

    with pytest.raises(ForebayError, match=message):
        listen("127.0.0.1:80")


@needs_proc
def test_port_in_use_names_its_owner(listen, workspace):
    address = f"127.0.0.1:{port_of(listen('127.0.0.1:0')[0])}"

    result = workspace.python(
        "-c", f"import forebay._listeners as l; l.open_listeners([{address!r}])"
    )

    assert f"{address} is in use by pid {os.getpid()} (" in result.stderr


def test_port_in_use_without_proc(listen, monkeypatch, workspace):
    monkeypatch.setattr(_procfs, "_PROC", str(workspace.path / "none"))
    address = f"127.0.0.1:{port_of(listen('127.0.0.1:0')[0])}"

    with pytest.raises(ForebayError, match=f"{address} is in use; "):
        listen(address)


def test_unix_socket_is_removed_on_close(listen, workspace):
    [listener] = listen("unix:app.sock")
    assert listener.url == f"unix:{workspace.path}/app.sock"
    assert os.stat("app.sock").st_mode & 0o777 == 0o666

    listener.close()
    listener.close()

    assert not os.path.exists("app.sock")


def test_close_leaves_a_successors_socket(listen):
    [old] = listen("unix:app.sock")
    os.unlink("app.sock")
    listen("unix:app.sock")

    old.close()

    assert os.path.exists("app.sock")


def test_stale_socket_is_replaced_but_a_live_one_is_not(listen):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("app.sock")
    listen("unix:app.sock")

    with pytest.raises(ForebayError, match=r"app\.sock is in use"):
        listen("unix:app.sock")


@pytest.mark.parametrize(
    ("path", "message"),
    [("notes", "is not a socket"), ("none/a", "there is no directory"), ("x" * 120, "too long")],
)
def test_bad_unix_path_undoes_earlier_binds(listen, workspace, path, message):
    workspace.write("notes", "kept")

    with pytest.raises(ForebayError, match=message):
        listen("unix:first.sock", f"unix:{path}")

    assert os.listdir() == ["notes"]


def test_unix_socket_in_a_deep_working_directory(listen, workspace, monkeypatch):
    deep = workspace.write("d" * 120 + "/file").parent
    monkeypatch.chdir(deep)

    [listener] = listen(f"unix:{deep}/app.sock")

    assert listener.url == f"unix:{deep}/app.sock"
    assert (deep / "app.sock").is_socket()


def test_inherited_socket_keeps_its_file(listen):
    passed = socket.socket(socket.AF_UNIX)
    passed.bind("app.sock")
    passed.listen()
    passed.set_inheritable(True)

    [listener] = listen(f"fd://{passed.detach()}")

    assert listener.url == "unix:app.sock"
    assert not listener.socket.get_inheritable()
    listener.close()
    assert os.path.exists("app.sock")


def test_inherited_descriptor_must_be_a_listening_stream(listen):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as datagram,
        pytest.raises(ForebayError, match="is not a listening stream socket"),
    ):
        listen(f"fd://{datagram.fileno()}")
    with open(os.devnull) as file:
        descriptor = file.fileno()
        with pytest.raises(ForebayError, match="is not a socket"):
            listen(f"fd://{descriptor}")
    with pytest.raises(ForebayError, match="is not open"):
        listen("127.0.0.1:0", f"fd://{descriptor}")
