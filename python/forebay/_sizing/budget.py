"""The CPU and memory that the server may use, and whether the app fits at all."""

from forebay import _native
from forebay._errors import SettingsError
from forebay._settings import Settings

# The supervisor and the front.
_OWN_SIZE = 20 * 2**20


def cpu_budget(settings: Settings) -> float:
    return settings.cpu_limit or _native.cpu_budget()


def memory_budget(settings: Settings) -> int | None:
    return min(filter(None, (settings.memory_limit, _native.memory_limit())), default=None)


def describe_budget(settings: Settings) -> str:
    cores, memory = cpu_budget(settings), memory_budget(settings)
    text = f"{round(cores, 3):g} core{'s' * (cores != 1)}"
    return f"{text} and {format_size(memory)}" if memory else text


def check_memory(settings: Settings, app_size: int, is_preloaded: bool) -> None:
    copies = 1 if is_preloaded else settings.min_workers
    needed = copies * app_size + _OWN_SIZE
    if settings.memory_limit is None or needed <= settings.memory_limit:
        return
    app, fix = f"{format_size(app_size)} for the app", "raise --memory-limit"
    if copies > 1:
        app += f" in each of {copies} workers, as it is not preloaded,"
        fix += " or lower --workers"
    raise SettingsError(
        f"--memory-limit {format_size(settings.memory_limit)} is below the "
        f"{format_size(needed)} needed to start: {app} and about {format_size(_OWN_SIZE)} "
        f"for forebay; {fix}"
    )


def explain_no_room_for_template(settings: Settings, app_size: int) -> str | None:
    """A worker's pages become its own as it touches them, so a template may double the app."""
    budget = memory_budget(settings)
    if budget is None or 2 * app_size + _OWN_SIZE <= _native.PLANNED_SHARE * budget:
        return None
    return f"{format_size(budget)} has no room for a spare copy of a {format_size(app_size)} app"


def format_size(size: int) -> str:
    """In the form that the options take."""
    for power, unit in ((40, "T"), (30, "G"), (20, "M"), (10, "K")):
        if size >= 2**power:
            return f"{round(size / 2**power, 1):g}{unit}"
    return f"{size}B"
