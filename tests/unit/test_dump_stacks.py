"""What `faulthandler` writes, made readable."""

import os
import random
import subprocess
import sys
import textwrap
import threading

import pytest

import forebay
from forebay._stacks.dumps import format_dump

WORKER = os.path.join(os.path.dirname(forebay.__file__), "_worker", "wsgi.py")
BOOTSTRAP = [(threading.__file__, "run"), (threading.__file__, "_bootstrap")]
FATAL = "Fatal Python error: Segmentation fault\n\n"


def thread(number, *frames, current=False, name=""):
    kind = "Current thread" if current else "Thread"
    lines = [f"{kind} 0x{number:016x}{name} (most recent call first):"]
    lines += [f'  File "{file}", line 7 in {function}' for file, function in frames]
    return "\n".join(lines) + "\n\n"


def request(number, function, **options):
    return thread(number, ("/app/a.py", function), (WORKER, "serve"), *BOOTSTRAP, **options)


def formatted(*parts):
    return format_dump("".join(parts).encode())


@pytest.fixture
def real_dump(tmp_path):
    def run(ending):
        source = f"""
            import ctypes, faulthandler, os, resource, signal, threading

            def wait():
                arrived.release(); gate.acquire()

            def café():
                {ending}

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            faulthandler.enable()
            faulthandler.register(signal.SIGUSR2)
            arrived, gate = threading.Lock(), threading.Lock()
            arrived.acquire(), gate.acquire()
            for _ in range(3):
                threading.Thread(target=wait, daemon=True).start()
                arrived.acquire()
            café()
            """
        script = tmp_path / "größe.py"
        script.write_text(textwrap.dedent(source), "utf-8")
        return subprocess.run([sys.executable, script], capture_output=True).stderr

    return run


@pytest.mark.parametrize("ending", ["ctypes.string_at(0)", "os.abort()"])
def test_real_crash_shows_the_crashed_thread_first(real_dump, ending):
    crashed, others = format_dump(real_dump(ending)).split("\n3 other threads:\n")

    assert crashed.startswith("The thread that crashed:\n")
    assert crashed.index("in <module>") < crashed.index(f"line 8, in café\n    {ending}")
    assert others.endswith('größe.py", line 5, in wait\n    arrived.release(); gate.acquire()')
    assert others.count("File") == 1


def test_real_dump_on_a_signal_says_nothing_of_a_crash(real_dump):
    text = format_dump(real_dump("signal.raise_signal(signal.SIGUSR2)"))

    assert text.startswith("A thread:\n")
    assert "\n3 threads:\n" in text


def test_lone_stack_has_no_label_and_nothing_of_the_server():
    main = thread(2, (threading.__file__, "join"), (WORKER, "serve"), ("<string>", "<module>"))
    trailer = "Extension modules: numpy (total: 1)\n"

    text = formatted(FATAL, request(1, "view", current=True), main, trailer)

    assert text == '  File "/app/a.py", line 7, in view'


def test_crash_outside_the_app_does_not_blame_a_bystander():
    text = formatted(FATAL, request(1, "view"), thread(2, (WORKER, "serve"), current=True))

    assert text.startswith("Another thread:\n")


def test_crash_in_an_import_leaves_out_the_import_system():
    importlib = ("<frozen importlib._bootstrap>", "_find_and_load")
    frames = [("/app/b.py", "<module>"), importlib, ("/app/a.py", "<module>"), importlib]

    text = formatted(FATAL, thread(1, *frames, (WORKER, "load"), ("<string>", "<module>")))

    assert [line.split('"')[1] for line in text.split("\n")[1:]] == ["/app/a.py", "/app/b.py"]


def test_python_3_14_names_and_c_stack():
    c_stack = "Current thread's C stack trace (most recent call first):\n"
    c_stack += '  Binary file "/lib/libc.so.6", at +0x3c050 [0x7f2d]\n'

    text = formatted(FATAL, request(1, "view", current=True, name=" [forebay-0]"), c_stack)

    assert text == '  File "/app/a.py", line 7, in view'


def test_remarks_and_unknown_lines_do_not_end_a_stack():
    text = formatted(
        "Stack (most recent call first):\n  Garbage-collecting\n",
        '  File "/app/a.py", line ??? in __del__\n  ...\n',
    )

    assert text == '  File "/app/a.py", line ?, in __del__'


def test_only_a_handful_of_threads_are_shown_and_waiting_ones_last():
    waiting = thread(99, (threading.__file__, "wait"), ("/app/a.py", "consume"))

    text = formatted(waiting, *(request(number, f"view_{number}") for number in range(20)))

    assert text.count("A thread:") == 5
    assert "consume" not in text
    assert text.endswith("[Threads left out: 16]")


@pytest.mark.parametrize("between", ["", FATAL])
def test_last_of_several_dumps_counts(between):
    text = formatted(request(1, "before"), between, request(1, "after", current=True))

    assert text == '  File "/app/a.py", line 7, in after'


@pytest.mark.parametrize("text", ["", FATAL, thread(1, (WORKER, "serve"), *BOOTSTRAP), thread(1)])
def test_dump_without_the_app_is_none(text):
    assert formatted(text) is None


def test_dump_may_be_cut_off_anywhere():
    raw = (FATAL + request(1, "view", current=True)).encode()

    texts = {format_dump(raw[:length]) for length in range(len(raw))}

    assert texts == {None, '  File "/app/a.py", line 7, in view'}


def test_garbage_gives_nothing_or_bounded_text():
    chance = random.Random(1)
    frames = [(f"/app/{'x' * 490}\\udcff\\x00\\Uffffffff{n}.py", "f" * 500) for n in range(100)]
    huge = "".join(thread(number, *frames[number:]) for number in range(10))

    assert format_dump(chance.randbytes(1 << 20)) is None
    assert format_dump(b'  File "' + b'", line 1' * 100_000 + b"\n") is None
    assert 0 < len(formatted(huge).encode()) < 20_000


def test_thread_that_is_being_started_does_not_hide_the_crash():
    dump = (
        "Fatal Python error: Aborted\n\n"
        "Thread 0x01 (most recent call first):\n  <no Python frame>\n\n"
        'Current thread 0x02 (most recent call first):\n  File "/srv/main.py", line 7 in crash\n\n'
        "Thread 0x01 (most recent call first):\n  <no Python frame>\n"
    )

    assert "line 7, in crash" in format_dump(dump.encode())
