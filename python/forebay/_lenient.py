"""Reads of what may have vanished, or may be another user's. A failure gives nothing."""

import os


def list_directory(path: str) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


def read_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
