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

from release.tools import WORK, build_wheel, llvm_tool, output_of
from release.training.loads import train

# Workers end without running exit handlers, so the counters live in a mapped file, which has no
# room for profiles of values.
NO_VALUES = "-Cllvm-args=-disable-vp"
MAPPED = "-Cllvm-args=-runtime-counter-relocation"
HOT_CRATES = ("forebay_front", "forebay_sched", "hyper", "pyo3")
# Under either of Rust's schemes.
SYMBOL = r"_(?:ZN|R)[^\s:;]+"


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

    def check_fit(self, target: str) -> None:
        """The compiler says nothing when a profile's names are those of another build.

        zig leaves no names in a wheel, so they are read from the libraries that were last compiled.
        """
        listing = output_of(llvm_tool("llvm-profdata"), "show", "--all-functions", self._path)
        counted = set(re.findall(SYMBOL, listing))
        for crate in HOT_CRATES:
            built = (WORK / "cargo" / target / "wheel/deps").glob(f"lib{crate}-*.rlib")
            library = max(built, key=lambda path: path.stat().st_mtime)
            names = re.findall(SYMBOL, output_of(llvm_tool("llvm-nm"), "-U", "--quiet", library))
            if not (shared := counted.intersection(name for name in names if crate in name)):
                raise SystemExit(f"the profile names no function of {library}")
            print(f"profile: it names {len(shared)} functions of {crate}", flush=True)
