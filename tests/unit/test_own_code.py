import marshal
import py_compile

from forebay._boot import _Finder
from forebay._supervisor.launch.own_code import _compile

TIMESTAMP = py_compile.PycInvalidationMode.TIMESTAMP


def load(directory):
    spec = _Finder(dict(_compile(str(directory), "package")), "").find_spec("package.part")
    return spec.loader.get_code(spec.name)


def test_cached_code_names_the_file_where_it_is_now(tmp_path):
    source = tmp_path / "part.py"
    source.write_text("x = 1")
    py_compile.compile(source, dfile="/elsewhere/part.py", invalidation_mode=TIMESTAMP)

    [(_, (_, cached))] = _compile(str(tmp_path), "package")

    assert marshal.loads(cached).co_filename == "/elsewhere/part.py"
    assert load(tmp_path).co_filename == str(source)


def test_stale_cache_is_not_used(tmp_path):
    source = tmp_path / "part.py"
    source.write_text("old = 1")
    py_compile.compile(source, invalidation_mode=TIMESTAMP)
    source.write_text("newer = 1")

    assert load(tmp_path).co_names == ("newer",)
