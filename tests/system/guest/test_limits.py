"""The limits of the unit's cgroup."""

from concurrent.futures import ThreadPoolExecutor

from service import CGROUP, begin, counters, eventually, finish, get

_MB = 2**20


def limits(service):
    status = service.status()
    memory = status["memory"] and status["memory"]["limit_bytes"]
    return status["cpu"]["limit_cores"], memory, status["buffers"]["limit_bytes"]


def workers_after_computing(service):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(get, ["/compute"] * 18))
    return len(service.status()["workers"])


def test_it_sizes_itself_to_the_units_limits_and_follows_a_change(service):
    service.start("CPUQuota=80%", "MemoryMax=256M")

    eventually(lambda: "sized for 0.8 cores and 256M" in service.journal())
    eventually(lambda: limits(service) == (0.8, 256 * _MB, 64 * _MB))
    assert workers_after_computing(service) == 1
    assert counters(CGROUP / "cpu.stat")["nr_throttled"] > 0

    service.systemctl("set-property", "--runtime", "CPUQuota=200%", "MemoryMax=512M")

    eventually(lambda: limits(service) == (2, 512 * _MB, 128 * _MB))
    assert workers_after_computing(service) >= 2


def test_it_finds_limits_that_it_started_without(service):
    service.start()
    eventually(lambda: limits(service)[0] == 2)

    service.systemctl("set-property", "--runtime", "CPUQuota=50%", "MemoryMax=200M")

    eventually(lambda: limits(service) == (0.5, 200 * _MB, 50 * _MB))


def test_the_kernels_cache_of_file_names_keeps_no_worker_out(service):
    service.start("MemoryMax=256M")

    get("/look-for-files?100000")
    assert counters(CGROUP / "memory.stat")["slab_reclaimable"] > 40 * _MB
    nearly_full = int((CGROUP / "memory.current").read_text()) + 4 * _MB
    service.systemctl("set-property", "--runtime", f"MemoryMax={nearly_full}")
    eventually(lambda: limits(service)[1] == nearly_full)

    assert workers_after_computing(service) >= 2


def test_requests_wait_when_the_unit_allows_no_more_threads(service):
    service.start("TasksMax=30")
    in_flight = [begin("/gate?request") for _ in range(40)]

    eventually(lambda: counters(CGROUP / "pids.events")["max"])
    service.open_gate("request")

    assert [finish(each) for each in in_flight] == ["first"] * 40
