"""Names what kept a server from doing more, by the steps that it failed."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from forebay import _native
from forebay._capacity.step import Step, Use

_FULL = 0.8
_NEVER_IDLE = 0.9
# Requests that take this much longer inside the app, with cores to spare, wait for something.
_SLOWED = 1.5
_CROWDED_OUT = 0.4
_MUCH_CPU = 0.25
_PLAIN_OVERLOAD = 1.3
_NOTABLE_SHARE = 0.25
_CAPS = ("threads", "max_concurrency")
_OF_THE_POOL = ("workers", "threads", "memory")


def is_machine_busy(step: Step) -> bool:
    return step.other_cores >= _NOTABLE_SHARE * _native.cpu_budget()


def find_bottleneck(
    failed_steps: Sequence[Step],
    capacity: float,
    usual_latency: float,
    objective: float,
    was_busy_before: bool = False,
) -> str:
    """A cause of `forebay_bottleneck`, or `other_programs`, `generator`, `latency` or `unknown`.

    Programs that had the cores before there was any load to speak of do not work for the app.
    """
    if not failed_steps:
        return "none"
    lowest = min(failed_steps, key=lambda step: step.load.rate)
    if _has_outrun_the_generator(lowest, objective) and not _is_at_a_cap(lowest):
        is_kept_waiting = was_busy_before and _is_starved(lowest, lowest.generator)
        return "other_programs" if is_kept_waiting else "generator"

    def pressure(step: Step) -> float:
        excess = min(step.load.rate / max(capacity, 1e-9), _PLAIN_OVERLOAD) - 1
        return excess * len(step.samples)

    step = max(reversed(failed_steps), key=pressure)
    # Requests pile up as a step goes on.
    samples = step.samples[len(step.samples) // 2 :]
    last, cores = samples[-1], _native.cpu_budget()
    budget = min(last.cores or cores, cores)
    beside = step.generator.ran if budget == cores else 0
    has_failed = 2 * sum(map(_has_failed, failed_steps)) >= len(failed_steps) or _has_failed(step)
    named = Counter(it.cause for it in samples if it.cause != "none")
    limit = named.most_common(1)[0][0] if named else last.nearest_limit
    inside = fmean(sample.running for sample in samples)
    has_slowed = inside > _SLOWED * max(step.pooled_rps, capacity) * usual_latency + 1
    # Many threads that each wait a moment for a core add up to much, and still mostly sleep.
    mostly_sleeps = not has_slowed and step.server.wanted < _MUCH_CPU * inside
    has_full_threads = was_busy_before and limit == "threads" and mostly_sleeps
    # Other programs can make a server wait for a core, but that fills no cap and brings no errors.
    is_held_back = has_failed or has_full_threads or limit in ("max_concurrency", "downstream")
    cpu = step.server.ran if is_held_back else step.server.wanted
    if was_busy_before and cpu >= _FULL * min(budget, 1) and _is_starved(step, step.server):
        return "other_programs"
    if cpu + beside >= _FULL * budget and not _has_too_few_workers(step):
        if step.server.ran + beside >= _CROWDED_OUT * budget:
            return "cpu"
        # If an app that mostly waits gets little of the full cores, what it waits for has them.
        computes = step.server.ran >= _MUCH_CPU * step.pooled_rps * usual_latency
        if not computes:
            return "downstream"
        return "other_programs" if is_machine_busy(step) else "cpu"
    if not last.cores:
        return "unknown"

    if limit == "event_loop" or (limit == "front" and named):
        return limit
    if limit in _OF_THE_POOL and cpu >= _FULL * last.workers:
        # More threads would not help an interpreter that is full.
        return "memory" if limit == "memory" else "workers"
    is_queued = any(sample.queued for sample in samples)
    if limit == "downstream" or has_failed or (has_slowed and not step.has_kept_up):
        return "downstream"
    if is_queued:
        return limit if limit in _CAPS else "cpu"
    if step.unsent and not has_slowed:
        return "generator"
    if has_slowed:
        return "downstream"
    return "latency" if step.has_kept_up else "unknown"


def _is_at_a_cap(step: Step) -> bool:
    """Replies that fall behind while requests queue for a cap are no fault of the generator's."""
    capped = [it for it in step.samples if it.queued and it.nearest_limit in _CAPS]
    return 2 * len(capped) > len(step.samples) and not step.has_kept_up


def _is_starved(step: Step, use: Use) -> bool:
    return is_machine_busy(step) and use.waited >= _NOTABLE_SHARE * use.wanted


def _has_failed(step: Step) -> bool:
    """A 503 from behind a queue is the server's own."""
    is_refused = step.first_error is not None and step.first_error.status == 503
    return step.was_cut_short and not (is_refused and any(it.queued for it in step.samples))


def _has_too_few_workers(step: Step) -> bool:
    """Threads that contend for one interpreter wait for a core too, where others use the rest."""
    last = step.samples[-1]
    is_named = last.nearest_limit in ("workers", "memory")
    return is_named and step.server.ran + step.generator.ran < _FULL * last.cores


def _has_outrun_the_generator(step: Step, objective: float) -> bool:
    # Connections run out behind a slow server too, but then replies are late first.
    had_no_connections = step.unsent > 0 and step.share_in_time + step.unsent / step.due >= 0.99
    was_late = step.most_late > objective / 2 and step.generator.ran > step.server.ran / 4
    is_busy = step.generator.wanted >= _NEVER_IDLE and step.generator.ran > step.server.ran / 4
    return had_no_connections or was_late or is_busy
