"""Reading the text files that settings name."""

from forebay._errors import SettingsError
from forebay._settings.given import bad_value


def read_text(path: str, origin: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except OSError as error:
        raise bad_value(origin, path, f"{error.strerror}; give a readable file") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise SettingsError(f"{path} has NUL characters; save the file as UTF-8 text")
    return text
