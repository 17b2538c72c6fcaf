"""The sections that judge forebay's automatic sizing, with the server on both cores."""

from . import blocking, cpu, database, isolation, memory, overload, steady

SECTIONS = {
    module.SECTION.name: module.SECTION
    for module in (cpu, blocking, database, isolation, overload, memory, steady)
}
STEADY = steady.SECTION.name
