"""The few lines that `forebay capacity` ends with, which also head its report."""

from forebay._capacity.findings import HEADROOM, Findings
from forebay._capacity.wording import format_rate, format_time
from forebay._control.display import format_count, format_memory
from forebay._profile.kinds import KINDS

_BOTTLENECKS = {
    "cpu": "CPU: add cores or replicas",
    "front": "the front, which can use only one core: add replicas, even on this machine",
    "workers": "workers: raise --workers to use the idle cores",
    "threads": "threads: raise --threads or --workers, or leave both to forebay",
    "max_concurrency": "max-concurrency: raise it, or add replicas",
    "memory": "memory, which has no room for more workers: add some, or add replicas",
    "event_loop": "a blocked event loop: move blocking calls to threads",
    "downstream": "downstream, such as a database, its connections or a lock: give it more room",
    "latency": "latency: some replies are too slow at any load; raise --slo, or speed them up",
    "other_programs": "other programs, which take the cores: stop them, or use another machine",
    "generator": "the load generator itself, so the server can do more than this",
    "none": "none, as no limit was reached: give a longer --duration to find it",
    "unknown": "not the CPU, so perhaps its workers, its threads or something downstream",
}
# Below this, the generator's share of the machine is lost in the search's own error.
_NOTABLE_CORES = 0.15


def summarise(found: Findings) -> list[tuple[str, str]]:
    """Each line's title and text."""
    lines = [("Capacity", _capacity(found, found["slo_ms"]))]
    is_unreached = found["interrupted"] and found["bottleneck"] == "none"
    if found["capacity_rps"] is not None and not is_unreached:
        lines.append(("Bottleneck", _bottleneck(found)))
    if found["memory_bytes"]:
        pool = [format_count(found["workers"], "worker"), format_count(found["threads"], "thread")]
        lines.append(("Memory", f"{_memory(found)}, with {' and '.join(pool)}"))
    if found["capacity_rps"]:
        lines.append(("Scaling", _scaling(found)))
    if other := found["against"]:
        lines.append(("Against", _comparison(found, other)))
    lines += [("Note", note) for note in _notes(found)]
    for place, line in enumerate(found["profile"] or []):
        kind = KINDS[line["kind"]][0]
        text = f"{line['route']}: {line['share']:.0%} {kind}, {line['description']}"
        lines.append(("" if place else "Profile", text))
    return lines


def _capacity(found: Findings, slo_ms: float) -> str:
    objective, rate = format_time(slo_ms / 1000), found["capacity_rps"]
    if rate is None:
        return "not measured"
    if not rate:
        return f"0, as no rate that was tried kept p99 within {objective}"
    least = "at least " * found["is_lower_bound"]
    p99 = "within" if found["p99_ms"] is None else f"at {format_time(found['p99_ms'] / 1000)} of"
    return f"{least}{format_rate(rate)} requests a second, with p99 {p99} {objective}"


def _bottleneck(found: Findings) -> str:
    if slow := found["too_slow"]:
        alone = format_time(slow["ms"] / 1000)
        return f"latency: {slow['request']} takes {alone} even alone; raise --slo, or speed it up"
    return _BOTTLENECKS[found["bottleneck"]]


def _memory(found: Findings) -> str:
    at_capacity, peak = map(format_memory, (found["memory_bytes"], found["peak_memory_bytes"]))
    return at_capacity + f" (at most {peak})" * (peak != at_capacity)


def _scaling(found: Findings) -> str:
    concurrency = f"Cloud Run concurrency {found['cloud_run_concurrency']}"
    if not found["replicas"]:
        return f"{concurrency}; give --target-rps for the number of replicas"
    replicas, target = format_count(found["replicas"], "replica"), format_rate(found["target_rps"])
    return f"{replicas} for {target} a second, at up to {HEADROOM:.0%} each; {concurrency}"


def _comparison(found: Findings, other: Findings) -> str:
    text = other["stopped_by"] or _capacity(other, found["slo_ms"])
    if other["memory_bytes"] and not other["stopped_by"]:
        text += f", in {_memory(other)}"
        if found["capacity_rps"] and not (found["is_lower_bound"] and other["is_lower_bound"]):
            bound = "at least " * found["is_lower_bound"] + "at most " * other["is_lower_bound"]
            ratio = found["capacity_rps"] / other["capacity_rps"]
            text += f"; forebay does {bound}{ratio:.2f} times that"
    return text


def _notes(found: Findings) -> list[str]:
    servers = (("the app", found), ("the other server", found["against"]))
    notes = [
        f"{name} seems to hang: requests were still unanswered "
        f"{format_time(server['hung_seconds'])} after their step; look for a deadlock, or a call "
        "with no timeout, before you trust the answer"
        for name, server in servers
        if server and server["hung_seconds"]
    ]
    notes += [
        f"other programs took up to {server['most_other_cores']:.1f} cores in "
        f"{server['busy_steps']} of {format_count(len(server['steps']), 'step')}, "
        f"so the answer for {name} may be too low"
        for name, server in servers
        if server and server["busy_steps"]
    ]
    if found["interrupted"]:
        notes.append("interrupted, so this is only what had been measured")
    elif found["hung_seconds"]:
        pass  # More time would not have helped.
    elif found["is_lower_bound"] and found["bottleneck"] not in ("none", "generator"):
        notes.append("time ran out while closing in on the limit; give a longer --duration")
    elif found["capacity_rps"] is None:
        notes.append(
            "time ran out before any rate was met by the whole mix; give a longer --duration"
        )
    if found["first_error"]:
        failed = [step for step in found["steps"] if step["errors"]]
        errors = format_count(sum(step["errors"] for step in failed), "error")
        rate = format_rate(min(step["offered_rps"] for step in failed))
        notes.append(f"{errors} at {rate} a second or more; first, {found['first_error']}")
    if found["bottleneck"] == "downstream" and (found["replicas"] or 0) > 1:
        notes.append("replicas add nothing while they share that bottleneck")
    if found["bottleneck"] == "cpu" and (found["generator_cores"] or 0) >= _NOTABLE_CORES:
        cores = found["generator_cores"]
        notes.append(f"the generator took {cores} cores, so a server on its own can do more")
    return notes
