"""The one site that is being translated."""

from typing import Any, NamedTuple

from forebay._compat.apache.directive import Directive
from forebay._compat.toml_text import assignment
from forebay._compat.translation import Translation, Value
from forebay._errors import SettingsError
from forebay._settings.paths import absolute
from forebay._settings.routes import read_routes


class Site(NamedTuple):
    inherited: list[Directive]  # What stands outside every virtual host.
    own: list[Directive]
    daemons: list[Directive]  # Of every virtual host, since hosts share them.
    root: str
    translation: Translation

    @property
    def directives(self) -> list[Directive]:
        return [*self.inherited, *self.own]

    def path(self, given: str) -> str:
        return absolute(given, self.root)

    def set(self, name: str, raw: object, origin: object, comment: str = "") -> None:
        self.translation.values[name] = Value(raw, str(origin), comment)

    def add_route(self, table: dict[str, Any], origin: object, comment: str = "") -> None:
        """One that forebay would not take is refused."""
        try:
            read_routes([table], "the output")
            assignment("route", table)
        except (SettingsError, UnicodeError) as error:
            reason = str(error).replace("route 1 of the output", "a route")
            self.refuse(f"{origin}: {reason}")
        else:
            self.translation.routes.append(Value(table, str(origin), comment))

    def note(self, sentence: str) -> None:
        self.translation.notes.append(sentence)

    def refuse(self, sentence: str) -> None:
        self.translation.refusals.append(sentence)
