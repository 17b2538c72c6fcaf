import importlib
import sys

from forebay._audit.own_code import ImportRecorder


def test_code_of_libraries_is_not_kept_but_that_of_an_installed_app_is(tmp_path, monkeypatch):
    installed = tmp_path / "site-packages"
    installed.mkdir()
    files = [tmp_path / "local_part.py", installed / "installed_app.py", installed / "a_library.py"]
    for file in files:
        file.write_text("x = 1")
        monkeypatch.syspath_prepend(file.parent)

    recorder = ImportRecorder("installed_app")
    try:
        for file in files:
            importlib.import_module(file.stem)
            del sys.modules[file.stem]
    finally:
        recorder.stop()

    assert list(recorder.bodies) == [str(file) for file in files[:2]]
