"""The front's imports point one way, among its files and among its top modules."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "crates/forebay-front/src"


def module_of(file):
    return tuple(part for part in file.relative_to(SOURCE).with_suffix("").parts if part != "mod")


def paths_in(module, text):
    text = re.sub(r"//.*|pub\(in [\w:]+\)", "", text.partition("#[cfg(test)]")[0])
    children = re.findall(r"\bmod (\w+);", text)
    yield from ((*module, child) for child in children if re.search(rf"(?<!:)\b{child}::", text))
    for start, middle, names in re.findall(r"\b(crate|super)::((?:\w+::)*)(\w+|\{[^}]*\})", text):
        base = [*(module[:-1] if start == "super" else ()), *middle.split("::")[:-1]]
        yield from ((*base, name) for name in re.findall(r"\w+", names))


@pytest.fixture(scope="module")
def imports():
    files = {module_of(file): file for file in SOURCE.rglob("*.rs") if file.name != "lib.rs"}

    def holder(path):
        return path if path in files else holder(path[:-1])

    graph = {
        module: set(map(holder, paths_in(module, file.read_text()))) - {module}
        for module, file in files.items()
    }
    assert ("transport", "stage") in graph["site", "checks"]
    return graph


def test_no_files_import_each_other(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_a_top_module_imports_only_those_that_are_declared_before_it(imports):
    order = re.findall(r"^mod (\w+);", (SOURCE / "lib.rs").read_text(), re.MULTILINE)

    assert not [
        (module, used)
        for module, uses in imports.items()
        for used in uses
        if order.index(used[0]) > order.index(module[0])
    ]


def test_no_stage_imports_another(imports):
    stages = {
        module: uses for module, uses in imports.items() if module[0] == "site" and module[1:]
    }

    assert not [
        (module, used)
        for module, uses in stages.items()
        for used in uses
        if used[0] == "site" and used[:2] != module[:2]
    ]
