"""Runs maturin, rustc and rustup."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
WORK = CHECKOUT / "target/release-files"
SCRIPTS = Path(sys.executable).parent


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=CHECKOUT, text=True)


def host_target() -> str:
    return output_of("rustc", "--print=host-tuple").strip()


def add_target(target: str) -> None:
    if not Path(output_of("rustc", "--print=target-libdir", "--target", target).strip()).is_dir():
        output_of("rustup", "target", "add", target)


def llvm_tool(name: str) -> Path:
    """Only the LLVM of this compiler is sure to share its format for profiles."""
    tool = Path(output_of("rustc", "--print=target-libdir").strip()).with_name("bin") / name
    if not tool.exists():
        output_of("rustup", "component", "add", "llvm-tools")
    return tool


def maturin(*arguments: str, into: Path, rustflags: Sequence[str] = ()) -> Path:
    """Returns the one file that it has made."""
    env = os.environ | {
        # maturin finds zig through the `python3` on PATH.
        "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
        "CARGO_TARGET_DIR": str(WORK / "cargo"),
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(rustflags),
    }
    for name in ("PYO3_PYTHON", "VIRTUAL_ENV"):
        env.pop(name, None)
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=into) as out:
        subprocess.run(["maturin", *arguments, "--out", out], cwd=CHECKOUT, env=env, check=True)
        (made,) = Path(out).iterdir()
        return made.replace(into / made.name)


def build_wheel(
    target: str, abi: str, *options: str, into: Path, rustflags: Sequence[str] = ()
) -> Path:
    """`abi` is `abi3`, or a free-threaded version such as `3.14t`, which need not be installed."""
    interpreter = () if abi == "abi3" else ("--interpreter", f"python{abi}")
    arguments = ("build", "--profile=wheel", "--target", target, *interpreter, *options)
    return maturin(*arguments, into=into, rustflags=rustflags)
