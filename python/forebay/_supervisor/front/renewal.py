"""Gives the front its certificate, and another whenever the files hold a new one that works."""

import os

from forebay._certificate import Certificate, read_certificate
from forebay._errors import SettingsError
from forebay._supervisor.events import Events
from forebay._supervisor.front.process import Front

_PERIOD = 1.0


class Renewal:
    """Make it before `--user` takes effect, as the key is often for root alone."""

    def __init__(self, certfile: str, keyfile: str | None) -> None:
        self._files = (certfile, keyfile)
        self._certificate = read_certificate(*self._files)
        # A pipe can be read only once.
        self._may_change = all(map(os.path.isfile, filter(None, self._files)))
        self._latest_fault = self._reported_fault = ""

    def start(self, front: Front, events: Events) -> None:
        def look() -> None:
            events.call_later(_PERIOD, look)
            if renewed := self._find_renewed(front):
                front.use_certificate(renewed)
                front.log("info", f"serving the new certificate in {self._files[0]}")

        front.use_certificate(self._certificate)
        if self._may_change:
            events.call_later(_PERIOD, look)

    def _find_renewed(self, front: Front) -> Certificate | None:
        before = self._certificate
        try:
            self._certificate = read_certificate(*self._files, known=before)
        except SettingsError as error:
            # The two files are not replaced in the same instant, so a fault must last to count.
            if self._reported_fault != str(error) == self._latest_fault:
                front.log("warning", f"keeping the certificate in use: {error}")
                self._reported_fault = str(error)
            self._latest_fault = str(error)
            return None
        self._latest_fault = self._reported_fault = ""
        return self._certificate if self._certificate != before else None
