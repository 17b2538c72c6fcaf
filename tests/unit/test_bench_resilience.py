"""The chaos run and the reload benchmark notice each fault that they are there to find."""

import socket
import zlib

import pytest

from bench import options
from bench.apps.numbered import Receipt
from bench.resilience.audit import Audit
from bench.resilience.connection import Connection, CutOff
from bench.resilience.deploys import LOADED, REFUSED, Deploy
from bench.resilience.kills import Kill
from bench.resilience.reload import Stretch, takeover_seconds
from bench.resilience.resting import Holdings
from bench.resilience.traffic import BAD_GATEWAY, CUT_OFF, Exchange, read_receipt
from tests.e2e.helpers.releases import in_background

KILL = Kill(pid=7, began=10, halted=10.1, threads=2)
# It was frozen for a while first.
SLOW_KILL = Kill(pid=7, began=10, halted=9.5, threads=2)
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def served(number=1, sent=0.0, ended=None, release=1, pid=7):
    return Exchange(number, sent, sent, ended or sent, Receipt(number, 0, release, pid), None)


def failed(number=1, sent=9.9, ended=10.2, error=BAD_GATEWAY):
    return Exchange(number, sent, sent, ended, None, error)


def audit(*exchanges, starts=None, kills=(KILL,), deploys=(), is_threaded=True):
    return Audit(exchanges, starts or {}, kills, deploys, is_threaded)


@pytest.mark.parametrize(
    ("exchange", "pids", "kill", "is_excused"),
    [
        pytest.param(failed(), [7], KILL, True, id="running in the victim"),
        pytest.param(failed(error=CUT_OFF), [7], KILL, True, id="half answered by the victim"),
        pytest.param(failed(), [], KILL, True, id="claimed and not yet journalled"),
        pytest.param(failed(), [8], KILL, False, id="running in another worker"),
        pytest.param(failed(ended=9.95), [7], KILL, False, id="failed before the kill"),
        pytest.param(failed(sent=10.15), [], KILL, False, id="sent after the kill"),
        pytest.param(failed(), [], SLOW_KILL, False, id="sent to a frozen victim"),
        pytest.param(failed(error="status 503"), [7], KILL, False, id="another status"),
        pytest.param(failed(error="no reply"), [], KILL, False, id="no reply"),
    ],
)
def test_only_a_kill_of_the_worker_that_had_it_excuses_an_error(exchange, pids, kill, is_excused):
    faults = list(audit(exchange, starts={1: pids}, kills=[kill]).unexcused_errors())

    assert len(faults) == (0 if is_excused else 1)


@pytest.mark.parametrize(("is_threaded", "faults"), [(True, 1), (False, 2)])
def test_a_kill_excuses_one_unjournalled_request_for_each_thread(is_threaded, faults):
    three = audit(failed(1), failed(2), failed(3), is_threaded=is_threaded)

    assert len(list(three.unexcused_errors())) == faults


def test_journal_shows_a_second_start_and_a_reply_from_a_worker_that_never_started_it():
    found = audit(served(1), served(2), served(3), starts={1: [7], 2: [8, 7], 3: [8]})

    assert (len(list(found.repeats())), len(list(found.false_replies()))) == (1, 1)


@pytest.mark.parametrize(
    ("is_broken", "began", "result", "is_right"),
    [
        (False, 1, LOADED, True),
        (False, 1, REFUSED, False),
        (False, 9.5, REFUSED, True),
        (False, 9.5, "no result", False),
        (True, 1, REFUSED, True),
        (True, 9.5, LOADED, False),
    ],
)
def test_only_a_kill_excuses_the_failure_of_a_good_release(is_broken, began, result, is_right):
    deploy = Deploy("HUP", is_broken, 2, began, began + 1, result)

    assert (not list(audit(deploys=[deploy]).wrong_deploys())) == is_right


@pytest.mark.parametrize(
    ("sent", "release", "is_right"), [(1.5, 1, True), (2.5, 1, False), (5, 2, True), (5, 3, False)]
)
def test_neither_an_outdated_nor_a_refused_release_may_reply(sent, release, is_right):
    deploys = [Deploy("command", False, 2, 1, 2, LOADED), Deploy("HUP", False, 3, 3, 4, REFUSED)]

    found = audit(served(sent=sent, release=release), deploys=deploys)

    assert (not list(found.wrong_releases())) == is_right


def test_receipt_must_name_the_request_and_its_body():
    reply = b"5 %d 1 7" % zlib.crc32(b"body")

    assert read_receipt(reply, 5, b"body")
    assert not read_receipt(reply, 6, b"body")
    assert not read_receipt(reply, 5, b"bod")
    assert not read_receipt(b"<html>", 5, b"body")


def test_only_memory_has_an_allowance():
    baseline = Holdings(processes=5, descriptors=60, memory_mb=30)

    assert Holdings(5, 60, 31).excess_over(baseline) == []
    assert len(Holdings(6, 61, 40).excess_over(baseline)) == 3


def post_to_a_server_that_sends(data):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connection = Connection(listener.getsockname()[1])
        with in_background(connection.post, "/", b"") as posting:
            with listener.accept()[0] as accepted:
                accepted.recv(1024)
                accepted.sendall(data)
            posting.result()
    connection.close()
    return connection


def test_connection_notices_a_second_reply_and_half_of_one():
    assert post_to_a_server_that_sends(REPLY * 2).strays == [REPLY]
    with pytest.raises(CutOff):
        post_to_a_server_that_sends(REPLY[:-1])


def test_pause_is_not_ended_by_an_error_and_runs_to_the_end_of_its_stretch():
    exchanges = [served(sent=0.5), served(sent=1, ended=1.25), failed(sent=2, ended=2.5)]

    stretch = Stretch.of(exchanges, start=1, end=4)

    assert (stretch.errors.total(), stretch.pause_ms, stretch.worst_ms) == (1, 2750, 250)


@pytest.mark.parametrize(
    ("releases", "seconds"),
    [([1, 2, 1, 2, 2, 2], 3), ([1, 1, 1, 1, 1, 1], None), ([2, 2, 2, 2, 1, 2], None), ([], None)],
)
def test_takeover_needs_the_old_code_to_stay_silent(releases, seconds):
    exchanges = [served(sent=second, release=each) for second, each in enumerate(releases)]

    assert takeover_seconds(exchanges, release=2, start=0, end=5.5) == seconds


def test_peers_reload_but_only_forebay_runs_the_chaos():
    plan = options.parse(["--sections=reload,chaos", "--apps=asgi"]).plan

    assert [(step.section, step.servers[0].name) for step in plan.steps()] == [
        *(("reload", server) for server in ("forebay", "granian-workers", "uvicorn-workers")),
        ("chaos", "forebay"),
    ]
