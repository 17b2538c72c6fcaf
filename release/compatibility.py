"""Checks that a Linux wheel runs wherever its name says."""

import json
from pathlib import Path

from release.extension import Extension
from release.tools import SCRIPTS, output_of


def policy_for(target: str) -> str:
    return "musllinux_1_2" if target.endswith("musl") else "manylinux_2_17"


def check_compatibility(wheel: Path, target: str) -> None:
    report = json.loads(output_of(SCRIPTS / "auditwheel", "show", "--json", wheel))
    if not report["overall_tag"].startswith(policy_for(target)) or report["external_libs"]:
        raise SystemExit(
            f"auditwheel finds that {wheel.name} is not {policy_for(target)}: {report}"
        )
    if target.endswith("gnu"):
        # The linker leaves a function that the old glibc lacks for Python to supply, and auditwheel
        # judges only those that have a version.
        needs = Extension(wheel).unversioned_needs()
        if too_new := sorted(name for name in needs if not name.startswith(("Py", "_Py"))):
            raise SystemExit(f"{wheel.name} needs what {policy_for(target)} lacks: {too_new}")
    print(f"auditwheel: {wheel.name} is {report['overall_tag']}", flush=True)
