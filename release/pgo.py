"""Profile-guided optimisation.

maturin's own would build and train once for each wheel. One profile serves all those of a target,
but no other target, since each function's name holds a hash of it.
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from release.extension import Extension
from release.tools import WORK, build_wheel, llvm_tool, output_of
from release.training.loads import train

# Workers end without running exit handlers, so the counters live in a mapped file, which has no
# room for profiles of values.
NO_VALUES = "-Cllvm-args=-disable-vp"
MAPPED = "-Cllvm-args=-runtime-counter-relocation"
# As they are written in a symbol, under either of Rust's schemes.
HOT_CRATES = ("13forebay_front", "16forebay_dispatch", "5hyper", "7_native")


class Profile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.rustflags = (f"-Cprofile-use={path}", NO_VALUES)

    @classmethod
    def record(cls, target: str, options: Sequence[str]) -> "Profile":
        """`target` must be one that this machine can run.

        `options` are maturin's for the wheels to come, as even `--zig` changes the names.
        """
        if not shutil.which("h2load"):
            raise SystemExit("recording the profile needs h2load: install nghttp2-client")
        counts, path = WORK / "counts", WORK / "forebay.profdata"
        # zig cannot link the counters' runtime.
        flags = (f"-Cprofile-generate={counts}/%c%p", MAPPED, NO_VALUES, "-Clinker=cc")
        with tempfile.TemporaryDirectory() as name:
            site, scripts = Path(name), Path(name, "venv/bin")
            wheel = build_wheel(
                target, "abi3", *options, "--auditwheel=skip", into=site, rustflags=flags
            )
            output_of(sys.executable, "-m", "venv", scripts.parent)
            output_of(scripts / "pip", "install", wheel)
            shutil.rmtree(counts, ignore_errors=True)
            train(scripts / "forebay", site)
        # Functions that never ran are left out, or they would be compiled for size.
        output_of(llvm_tool("llvm-profdata"), "merge", "--sparse", "--output", path, counts)
        return cls(path)

    def check_fit(self, wheel: Path) -> None:
        """The compiler says nothing when a profile's names are those of another build."""
        listing = output_of(llvm_tool("llvm-profdata"), "show", "--all-functions", self._path)
        shared = set(re.findall(r"_(?:ZN|R)[^\s:;]+", listing)) & Extension(wheel).names()
        for crate in HOT_CRATES:
            if not any(crate in name for name in shared):
                raise SystemExit(f"the profile has no function of {crate} in {wheel.name}")
        print(f"profile: it names {len(shared)} functions of {wheel.name}", flush=True)
