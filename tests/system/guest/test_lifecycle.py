"""Starts, reloads, stops and restarts, as systemd sees them."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from service import CGROUP, begin, eventually, finish, get, run

_WATCHDOG_MICROSECONDS = 30_000_000


def test_it_is_started_only_once_it_serves(service):
    service.start(unit="sockets.target")
    service.release("slow", ending="wait_at_gate('import')")
    service.systemctl("start", "--no-block")
    eventually(lambda: CGROUP.exists() and "forebay-app" in service.processes().values())
    assert service["ActiveState"] == "activating"

    service.open_gate("import")
    service.systemctl("start")

    assert get("/") == "slow"
    assert (service["StatusText"], service["DropInPaths"]) == ("serving", "")
    assert "warning" not in service.journal()


def test_bad_settings_fail_the_start_and_are_not_tried_again(service):
    assert service.start(settings="wokers = 2", check=False).returncode != 0

    assert (service["ActiveState"], service["ExecMainStatus"]) == ("failed", "2")
    eventually(lambda: "wokers" in service.journal())


def test_a_reload_takes_good_code_and_refuses_broken_code(service):
    service.start()
    supervisor, in_flight = service["MainPID"], begin("/gate?request")
    eventually(lambda: service.status()["requests"]["running"])

    service.release("second")
    service.systemctl("reload")
    service.open_gate("request")
    assert (get("/"), finish(in_flight)) == ("second", "first")

    service.release("broken", ending="import missing_module")
    assert service.systemctl("reload", check=False).returncode != 0
    assert get("/") == "second"
    assert "reload failed" in service["StatusText"]
    assert (service["ActiveState"], service["MainPID"]) == ("active", supervisor)
    eventually(lambda: "No module named 'missing_module'" in service.journal())


def test_systemd_hears_of_a_reload_and_a_stop_that_it_did_not_ask_for(service):
    service.start()
    supervisor = int(service["MainPID"])

    service.release("slow", ending="wait_at_gate('import')")
    os.kill(supervisor, signal.SIGHUP)
    eventually(lambda: service["ActiveState"] == "reloading")
    service.open_gate("import")
    eventually(lambda: service["ActiveState"] == "active")

    in_flight = begin("/gate?request")
    eventually(lambda: service.status()["requests"]["running"])
    os.kill(supervisor, signal.SIGTERM)
    eventually(lambda: service["ActiveState"] == "deactivating")
    service.open_gate("request")
    assert finish(in_flight) == "slow"
    eventually(lambda: service["ActiveState"] == "inactive")


def test_a_stop_lets_a_request_finish_and_leaves_nothing(service):
    service.start()
    in_flight = begin("/gate?request")
    eventually(lambda: service.status()["requests"]["running"])

    service.systemctl("stop", "--no-block")
    eventually(lambda: "stopping on SIGTERM" in service.journal())
    service.open_gate("request")

    assert finish(in_flight) == "first"
    eventually(lambda: service["ActiveState"] == "inactive")
    assert (service["Result"], service["ExecMainStatus"]) == ("success", "0")
    assert not CGROUP.exists() and "Killing process" not in service.journal()


def test_a_healthy_server_outlasts_its_watchdog(service):
    service.start()
    started = int(service["ActiveEnterTimestampMonotonic"])

    def last_fed():
        return int(service["WatchdogTimestampMonotonic"])

    eventually(lambda: last_fed() > started + _WATCHDOG_MICROSECONDS)

    assert service["NRestarts"] == "0"


@pytest.mark.parametrize("name", ["forebay", "forebay-front"])
def test_the_watchdog_restarts_a_server_with_a_frozen_process(service, name):
    service.start()
    before = service.processes()
    (frozen,) = (pid for pid in before if before[pid] == name)

    os.kill(frozen, signal.SIGSTOP)

    eventually(lambda: service["NRestarts"] == "1")
    service.systemctl("start")
    assert get("/") == "first"
    assert "Watchdog timeout" in service.journal()
    assert not before.keys() & service.processes().keys()


def test_the_socket_starts_the_server_and_a_restart_loses_no_connection(service):
    service.start(unit="mysite.socket", settings='bind = "127.0.0.1:9"')
    assert service["ActiveState"] == "inactive"
    assert get("/") == "first"

    def ask_until_restarted():
        while get("/") == "first":
            pass

    service.release("second")
    with ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(ask_until_restarted) for _ in range(4)]
        try:
            service.systemctl("restart")
        except AssertionError:
            run("systemctl", "stop", "mysite.socket", "mysite.service")
            raise

    assert [client.exception() for client in clients] == [None] * 4
