"""Reads the extension module inside a Linux wheel."""

import io
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerSymSection
from elftools.elf.sections import Symbol, SymbolTableSection


class Extension:
    def __init__(self, wheel: Path) -> None:
        with zipfile.ZipFile(wheel) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith(".so"))
            self._file = ELFFile(io.BytesIO(archive.read(name)))

    def unversioned_needs(self) -> set[str]:
        """What it must be given at import, and was found in no versioned library at the link."""
        versions = self._file.get_section_by_name(".gnu.version")
        assert isinstance(versions, GNUVerSymSection)
        return {
            symbol.name
            for symbol, version in zip(
                self._symbols(".dynsym"), versions.iter_symbols(), strict=True
            )
            if symbol["st_shndx"] == "SHN_UNDEF"
            and symbol["st_info"]["bind"] == "STB_GLOBAL"
            and version["ndx"] in ("VER_NDX_LOCAL", "VER_NDX_GLOBAL")
        }

    def _symbols(self, section: str) -> list[Symbol]:
        table = self._file.get_section_by_name(section)
        assert isinstance(table, SymbolTableSection)
        return list(table.iter_symbols())
