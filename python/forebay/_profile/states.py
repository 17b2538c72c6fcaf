"""What a request was doing when it was looked at."""

from typing import Literal

State = Literal[
    "computing",
    "interpreter",
    "lock",
    "sleep",
    "io",
    # In forebay's own wait for a connection.
    "database",
    # It is waiting, as a task or a greenlet does, and only its stack can say for what.
    "suspended",
    # Its job is on the way to a thread, or its result on the way back.
    "handover",
    # It waits on the thread of an event loop or a hub.
    "blocking",
    # The system does not say.
    "unknown",
    "unknown on a loop",
]
WAITS: tuple[State, ...] = ("lock", "sleep", "io")
# By the numbers of forebay-sys's `Activity`.
OF_A_THREAD: tuple[State | None, ...] = (None, "computing", "interpreter", *WAITS)
