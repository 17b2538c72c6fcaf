"""Every section, in the order of a run, and the names for groups of them."""

from . import footprint, free_threads, large_hosts, speed
from .edge import sections as edge
from .incidents import (
    connections,
    crawler,
    dependency,
    hungry,
    one_endpoint,
    queueing,
    wait_then_compute,
)
from .monitoring import cost, downstream, saturation, scale_out
from .parking import blocking as jobs
from .parking import crowd
from .real_site import section as real_site
from .resilience import chaos, reload
from .sizing import blocking, capacity, cpu, database, isolation, memory, overload, steady, study

_SIZING = (cpu, memory, blocking, isolation, overload, database, study, capacity, steady)
_INCIDENTS = (connections, wait_then_compute, one_endpoint, crawler, dependency, queueing, hungry)
_FAMILIES = {
    "speed": [speed.OVERHEAD, speed.SHAPES, footprint.SECTION],
    "sites": [real_site.SECTION, large_hosts.SECTION],
    "sizing": [module.SECTION for module in _SIZING],
    "incidents": [module.SECTION for module in _INCIDENTS],
    "parking": [jobs.SECTION, crowd.SECTION],
    "edge": [edge.STATIC, edge.CACHE, edge.TLS, edge.DOWNLOAD],
    "monitoring": [saturation.SECTION, downstream.SECTION, scale_out.SECTION, cost.SECTION],
    "resilience": [reload.SECTION, chaos.SECTION],
    "no-gil": [free_threads.SECTION, free_threads.CHAOS],
}
SECTIONS = {section.name: section for family in _FAMILIES.values() for section in family}
# Each takes ten minutes for each app, and has no peer.
SOAKS = ["steady", "chaos", "free-chaos"]
DEFAULT = [name for name in SECTIONS if name not in SOAKS]
GROUPS = {
    **{
        name: [section.name for section in family if section.name not in SOAKS]
        for name, family in _FAMILIES.items()
    },
    "soaks": SOAKS,
    "workloads": [
        "overhead",
        "cpu",
        "memory",
        "blocking",
        "database",
        "isolation",
        "overload",
        "jobs",
    ],
    "all": list(SECTIONS),
}
