"""`make wheels`."""

import argparse
import subprocess
from pathlib import Path

from release.compatibility import check_compatibility, policy_for
from release.pgo import Profile
from release.tools import add_target, build_wheel, host_target, maturin

LINUX = [f"{cpu}-unknown-linux-{libc}" for libc in ("gnu", "musl") for cpu in ("x86_64", "aarch64")]
MACOS = ["x86_64-apple-darwin", "aarch64-apple-darwin"]
SOURCE = "source"
ABIS = ["abi3", "3.14t", "3.15t"]


def build_for_linux(target: str, abis: list[str], out: Path) -> None:
    options = ("--zig", f"--compatibility={policy_for(target)}")
    profile = Profile.record(target, options) if target == host_target() else None
    for abi in abis:
        flags = profile.rustflags if profile else ()
        wheel = build_wheel(target, abi, *options, "--auditwheel=check", into=out, rustflags=flags)
        check_compatibility(wheel, target)
        if profile:
            profile.check_fit(target)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m release")
    parser.add_argument(
        "--targets", nargs="*", choices=[SOURCE, *LINUX, *MACOS], help="[the source and Linux]"
    )
    parser.add_argument("--abis", nargs="*", choices=ABIS, help="[all]")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    abis, out = arguments.abis or ABIS, arguments.out.resolve()

    for target in arguments.targets or [SOURCE, *LINUX]:
        if target == SOURCE:
            maturin("sdist", into=out)
            continue
        add_target(target)
        if target in LINUX:
            build_for_linux(target, abis, out)
        else:
            for abi in abis:
                build_wheel(target, abi, into=out)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.SubprocessError, FileNotFoundError) as error:
        raise SystemExit(str(error)) from None
