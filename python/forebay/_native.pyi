from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, Protocol, TypeVar, final

_T = TypeVar("_T")

VERSION: str
# Whether the calls and files that only Linux has are used. Ask this, and not `sys.platform`.
LINUX_CALLS: bool
MOST_DESCRIPTORS_IF_UNLIMITED: int
# The share of a memory limit that workers may be planned to fill.
PLANNED_SHARE: float

class ClientGone(BrokenPipeError):
    """Nothing more can reach the client."""

def run_front(supervisor: int) -> None:
    """Take over the descriptor, and serve until the supervisor says to stop."""

def log_line(format: str, level: str, message: str) -> bytes:
    """A line as the front would write it."""

def find_certificate_fault(chain: str, key: str) -> str | None:
    """Why the front could not serve TLS with this PEM text."""

def find_roots_fault(roots: str) -> str | None:
    """Why the front could not trust the authorities in this PEM text."""

def peek(attributes: Sequence[tuple[object, str]]) -> list[Any]:
    """Read attributes that CPython itself computes, while every other thread stands still."""

def locals_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, this leaves a copy of them in the frame until it ends."""

def call_chain(innermost: FrameType | None) -> list[FrameType]:
    """The frame and its callers, oldest first."""

def call_chains(thread: int | None = None) -> dict[int, list[FrameType]]:
    """The same by thread. In a variable, the caller's own makes a cycle that keeps their locals."""

def limit_arenas(count: int) -> None:
    """Have threads share glibc's arenas, so that each can reuse what another has freed."""

def trim_malloc() -> None: ...
def trim_until_readable(socket: int) -> None:
    """Wait without the GIL, and meanwhile give freed memory back to the system."""

def name_process(name: str) -> None: ...
def ignore_stop_signals() -> None:
    """Ignore the supervisor's signals in this process, but in none of its children."""

def run_keeper(
    lifeline: int,
    command: list[bytes],
    environment: list[tuple[bytes, bytes]],
    directory: bytes,
    descriptors: list[int],
) -> None:
    """Run a side process until it and all its descendants have gone. It closes all else."""

def die_when_closed(lifeline: int) -> None:
    """Have this process killed when the socket's other end closes. It needs no GIL."""

def enlarge_buffers(socket: int) -> None:
    """Give a Unix socket as much room as it has on Linux."""

def keep_from_children(descriptor: int) -> None:
    """Turn the descriptor into /dev/null in every child that is forked from now on."""

def is_forked_child() -> bool:
    """Whether this process was forked from a worker."""

def cpu_budget() -> float:
    """The least of the cores that this process may run on and its cgroups' quotas."""

def memory_limit() -> int | None:
    """The least of the cgroup's limit and the machine's memory, if either can be read."""

def memory_room(own_limit: int | None) -> tuple[float, float, int, int] | None:
    """The bytes free for a reload, planned and at most, and the tightest limit's use and size."""

def expected_size(app_size: int, is_forked: bool, workers: list[tuple[int, int]]) -> int:
    """What a new worker will take, by the present ones' sizes when they were ready and now."""

def process_memory(pid: int) -> tuple[int, int, int]:
    """Its private, proportional and resident bytes, or zeros if they cannot be read."""

def family_memory(root: int) -> dict[int, int]:
    """The proportional bytes of the process and of each descendant."""

def report_cpu_time() -> int:
    """Start a thread that tells this process's CPU time to whoever has the returned socket."""

def has_children() -> bool:
    """Living or not. It reaps none."""

def may_hold_write_lock(descriptor: int) -> bool:
    """Whether the file has a lock for writing that is, or may be, this process's."""

def process_tree(root: int) -> list[int]: ...
def processes(pids: list[int] | None) -> dict[int, tuple[str, str, int, int, float, int]]:
    """Those that exist, or else all, as in `_procfs.Stat`. Without /proc it runs `ps`."""

def waits_for_a_core(pid: int) -> dict[int, float]:
    """For each thread, the seconds for which it has been ready to run and not running."""

def thread_states_after(seconds: float, threads: Sequence[int]) -> bytes:
    """Sleep, then say what each thread, by its native id, is doing. It has no GIL meanwhile."""

def places_of(innermost: FrameType | None) -> tuple[tuple[str, int | None, str], ...]:
    """The file, line and function of the frame and its callers, oldest first."""

def thread_stacks(threads: Sequence[int]) -> list[tuple[tuple[str, int | None, str], ...]]:
    """The same for each of these threads, by their idents, at one instant."""

def draw_flame_graph(
    folded: Sequence[str], colours: Sequence[tuple[str, tuple[int, int, int]]]
) -> str:
    """An SVG document, from lines such as `outer;inner 12`."""

def request_label(method: str, raw_path: bytes, headers: object) -> str: ...
def handle_in_a_snapshot(signal: int) -> None:
    """Have the signal's present handler run in a copy of the process. Linux only."""

def handle_in_a_snapshot_when_asked(signal: int, asks: int) -> None:
    """The same for each byte from the pipe, which it takes over. It waits without the GIL."""

def signal_thread(pid: int, thread: int, signal: int) -> None:
    """Linux only."""

@final
class BytecodeReader:
    def __new__(
        cls,
        opcodes: list[tuple[str, bool, bool]],
        common_constants: tuple[object, ...],
        stack_effect: Callable[[int, int, bool], int],
    ) -> BytecodeReader:
        """Each opcode's name, and whether it is a relative and an absolute jump."""

    def read(
        self, code: CodeType, sieve: tuple[dict[str, int], tuple[str, ...]] | None
    ) -> list[tuple[str, int, Any, Any]]:
        """The code's effects, or only those that may reach what outlives a call.

        `sieve` has the roles of names, and the parameters that last.
        """

    def reaches_out(self, code: CodeType, roles: dict[str, int], lasting: tuple[str, ...]) -> bool:
        """Whether that would leave any effect, of the code or of code that is defined in it."""

def group_by_class(objects: list[Any]) -> dict[int, list[Any]]:
    """By the `id` of the class."""

@final
class Generator:
    def run(self, plan: str) -> str:
        """Send load from this thread. The plan and the report are `forebay-load`'s, in JSON."""

    def stop(self) -> None:
        """End this run and every later one at once. Any thread may ask."""

def create_database_table() -> int:
    """A descriptor of the memory in which all processes count their database connections."""

def open_database_table(descriptor: int) -> None:
    """Map it, and close the descriptor."""

def count_database(name: str) -> DatabaseCounts | None:
    """None if the table has no room for the server, or for this process."""

@final
class DatabaseCounts:
    def publish(
        self,
        held: int,
        waiting: int,
        opening: int,
        stuck: int,
        pooled: int,
        first: tuple[int, float] | None,
    ) -> None:
        """Set this process's counts, and its first waiter's ticket and `time.monotonic`."""

    def totals(self, ticket: int | None = None) -> DatabaseTotals: ...
    def set_next_probe(self, time: float) -> float:
        """Return the time that it replaces."""

    @property
    def mask(self) -> int:
        """The bit that stands for this database."""

    def set_name(self, name: str) -> None:
        """The front knows nothing of a database until then."""

    def add_refusal(self) -> None: ...
    def note_per_request(self, connections: int) -> None: ...

@final
class DatabaseTotals:
    held: int
    waiting: int
    stuck: int
    # The processes whose first waiter has a lower ticket.
    ahead: int
    most_per_request: int
    waiting_since: float
    share: int | None
    next_probe: float
    # How often a connection has been counted or uncounted.
    changes: int

class _HubWaits(Protocol):
    def wait(self) -> None:
        """Let other greenlets run until the link's socket is readable."""

    def give_way(self) -> None:
        """Let those that are ready run."""

    def share(self) -> None:
        """Give way, unless they have run since the last call."""

    def pause(self) -> None:
        """Let them run for a moment, as one of them has the reply locked."""

    def start_timing(self) -> None: ...
    def stop_timing(self) -> tuple[int, int]:
        """The nanoseconds for which this greenlet has computed, and has held the thread."""

@final
class WsgiLink:
    def __new__(cls, socket: int, memory: int, hub_waits: _HubWaits | None = None) -> WsgiLink:
        """Take over both descriptors. A link that a greenlet serves needs `hub_waits`."""

    @property
    def request(self) -> int:
        """The one that is running, or 0. Any thread may ask."""

    def note_database_use(self, mask: int) -> None:
        """Of the request that is running. Any thread may call it."""

    def replace_app(self, app: Callable[..., Any]) -> None:
        """Later requests go to it, in place of the one given to `serve`. It works once."""

    def serve(
        self,
        app: Callable[..., Any],
        environ: dict[str, Any],
        report: Callable[[str, BaseException], bool | None],
        call_with_socket: Callable[..., Any],
        call_timed: Callable[..., Any] | None,
    ) -> bool:
        """Run requests until the link closes, and return False. `environ` has their shared keys.

        A timed request goes through `call_timed`, with a `start_response` that has `tell_pattern`.
        A greenlet returns True after one request, or before it if `report` returns True.
        """

@final
class AsgiLink:
    def __new__(
        cls,
        socket: int,
        memory: int,
        state: dict[str, Any],
        root_path: str,
        arrange_turn: Callable[[], object],
    ) -> AsgiLink:
        """Take over both descriptors. `arrange_turn` must cause a call of `turn` soon."""

    def fileno(self) -> int: ...
    def is_closed(self) -> bool: ...
    def answer_doorbell(self) -> bool:
        """Call when the descriptor is readable. Return whether to take a turn now."""

    def turn(self) -> tuple[int, list[int]]:
        """Return how many requests wait to start, and which of the waiting ones have changed.

        If there are any of either, take another turn after the work that they cause.
        """

    def tasks(self) -> list[tuple[int, int]]:
        """Each request that is running, with the number that was given to `start`."""

    def take_tasks_to_cancel(self) -> list[tuple[int, bool]]:
        """Return numbers that were given to `start`, each with whether it has timed out.

        Ask after a turn that reports a change.
        """

    def start(self, task: int) -> tuple[Call, dict[str, Any]] | None:
        """Claim the oldest request and return its scope, unless the front has taken it back."""

@final
class Call:
    @property
    def request(self) -> int: ...
    @property
    def is_timed(self) -> bool: ...
    def tell_pattern(self, depth: int, variables: int, tail: int) -> None: ...
    def set_cpu(self, cpu_nanoseconds: int, blocked_nanoseconds: int) -> None: ...
    def receive(self) -> dict[str, Any] | None:
        """Return None to mean: wait for a change, and ask again."""

    def send(self, message: Mapping[str, Any]) -> bool | None:
        """Return False to mean: wait for a change, and send it again.

        None means that it was taken, but has left a backlog.
        """

    def has_backlog(self) -> bool:
        """Return True to mean: wait for a change, and ask again."""

    def is_deserted(self) -> bool:
        """Whether the client left before the app had finished with it."""

    def note_database_use(self, mask: int) -> None: ...
    def finish(self, has_failed: bool) -> None: ...
