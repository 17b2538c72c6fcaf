"""Gives the front its certificates and roots, and others when the files hold new ones that work."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from forebay._certificate import read_certificate, read_roots
from forebay._errors import SettingsError
from forebay._settings import Settings
from forebay._supervisor.events import Events
from forebay._supervisor.front.process import Front

_PERIOD = 1.0

_T = TypeVar("_T")


class Renewal(Generic[_T]):
    def __init__(
        self,
        files: Sequence[str | None],
        read: Callable[[_T | None], _T],
        use: Callable[[Front, _T], None],
    ) -> None:
        """`read` is given what it gave last, which it need not check again."""
        self._name, self._read, self._use = files[0], read, use
        self._content = read(None)
        # A pipe can be read only once.
        self._may_change = all(map(os.path.isfile, filter(None, files)))
        self._latest_fault = self._reported_fault = ""

    def start(self, front: Front, events: Events) -> None:
        def look() -> None:
            events.call_later(_PERIOD, look)
            if renewed := self._find_renewed(front):
                self._use(front, renewed)
                front.log("info", f"serving the new certificate in {self._name}")

        self._use(front, self._content)
        if self._may_change:
            events.call_later(_PERIOD, look)

    def _find_renewed(self, front: Front) -> _T | None:
        before = self._content
        try:
            self._content = self._read(before)
        except SettingsError as error:
            # The two files are not replaced in the same instant, so a fault must last to count.
            if self._reported_fault != str(error) == self._latest_fault:
                front.log("warning", f"keeping the certificate in use: {error}")
                self._reported_fault = str(error)
            self._latest_fault = str(error)
            return None
        self._latest_fault = self._reported_fault = ""
        return self._content if self._content != before else None


def read_tls_files(settings: Settings) -> list[Renewal[Any]]:
    """Call it before `--user` takes effect, as a key is often for root alone."""
    roots = {"client": settings.client_ca, "acme": settings.acme_ca}
    return [
        *(_of_certificate(*each) for each in enumerate(settings.certificate_files)),
        *(_of_roots(purpose, path) for purpose, path in roots.items() if path),
    ]


def _of_certificate(number: int, files: tuple[str, str | None]) -> Renewal[Any]:
    read = partial(read_certificate, *files)
    return Renewal(files, read, lambda front, it: front.use_certificate(number, it))


def _of_roots(purpose: str, path: str) -> Renewal[str]:
    read = partial(read_roots, f"--{purpose}-ca", path)
    return Renewal([path], read, lambda front, it: front.use_roots(purpose, it))
