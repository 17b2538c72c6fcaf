"""A file of lines, through which a test and its app tell each other what has happened."""

import asyncio
import time
from pathlib import Path

# Longer than a client waits, so that an app's giving up cannot unblock a test.
PATIENCE = 45
POLL = 0.005


class Journal:
    def __init__(self, directory):
        self._path = Path(directory).absolute() / "journal"

    def add(self, *words):
        with self._path.open("a") as file:
            file.write(" ".join(map(str, words)) + "\n")

    def lines(self):
        return self._path.read_text().split("\n")[:-1] if self._path.exists() else []

    def find(self, word):
        """The rest of every line that starts with `word`."""
        parts = (line.partition(" ") for line in self.lines())
        return [rest for first, _, rest in parts if first == word]

    def wait(self, word, count=1):
        """Return the rest of the `count`th line that starts with `word`."""
        deadline = time.monotonic() + PATIENCE
        while len(found := self.find(word)) < count:
            assert time.monotonic() < deadline, f"no {word!r} in {self.lines()}"
            time.sleep(POLL)
        return found[count - 1]

    async def until(self, word):
        while not self.find(word):
            await asyncio.sleep(POLL)
