"""A run's results, with what is needed to repeat it, as Markdown and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from pathlib import Path

from . import tables
from .footprint import LOAD_CONNECTIONS, LOAD_SECONDS, FootprintSample
from .machine import Cores
from .plan import Plan
from .servers import SERVERS
from .speed import WARM_UP_SECONDS, SpeedSample
from .workloads import SPEED_SECTIONS

_RESULTS = Path(__file__).with_name("results")


@dataclass
class Report:
    plan: Plan
    cores: Cores
    machine: str
    versions: dict[str, str]
    started: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    complete: bool = False
    samples: list[SpeedSample | FootprintSample] = field(default_factory=list)

    def markdown(self) -> str:
        blocks = [f"# Benchmark of {self.started:%Y-%m-%d %H:%M} UTC"]
        if not self.complete:
            blocks.append("**The run ended early: some cells are missing or have fewer rounds.**")
        blocks.append(self._method())
        speeds = [sample for sample in self.samples if isinstance(sample, SpeedSample)]
        for name, section in SPEED_SECTIONS.items():
            if samples := [sample for sample in speeds if sample.case.section == name]:
                blocks += [f"## {section.title}", tables.speed_table(samples)]
        if footprints := [sample for sample in self.samples if isinstance(sample, FootprintSample)]:
            blocks += ["## Footprint", tables.footprint_table(footprints)]
        return "\n\n".join(blocks) + "\n"

    def save(self) -> Path:
        """Write both files, and return the path of the Markdown one."""
        _RESULTS.mkdir(exist_ok=True)
        path = _RESULTS / f"{self.started:%Y%m%d-%H%M%S}.md"
        path.write_text(self.markdown(), encoding="utf-8")
        raw = json.dumps(asdict(self), indent=1, default=datetime.isoformat)
        path.with_suffix(".json").write_text(raw + "\n", encoding="utf-8")
        return path

    def _method(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        commands = dict.fromkeys(
            command for name in self.plan.servers for command in SERVERS[name].commands.values()
        )
        lines = [
            f"- Machine: {self.machine}.",
            f"- Versions: {versions}.",
            f"- The whole server runs on core {self.cores.server}, and `wrk -t1` on core"
            f" {self.cores.load} with browser-like headers.",
            f"- Figures are medians over {self.plan.rounds} interleaved round(s), each on a new"
            f" server: {WARM_UP_SECONDS} s of warm-up, then {self.plan.duration} s measured. PSS"
            f" is read after {LOAD_SECONDS} s of load on {LOAD_CONNECTIONS} connections.",
            "- Spread is the range of the rates over their median. CPU µs is for one request, over"
            " the whole process tree. Ratio is forebay's rate over that of the row's server.",
            "- Commands:",
            *(f"  - `{command}`" for command in commands),
        ]
        return "\n".join(lines)
