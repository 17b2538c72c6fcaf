"""A gunicorn file that has run, and which of its lines made what."""

import ast
import re
from collections.abc import Iterator
from types import ModuleType

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = (ast.If, ast.Try, ast.With, ast.For, ast.While, ast.ExceptHandler)


class Script:
    def __init__(self, path: str, module: ModuleType, tree: ast.Module, text: str) -> None:
        self.path = path
        self.module = module
        self.lines_run: set[int] = set()
        self._tree = tree
        self._lines = re.split(r"\r\n?|\n", text)

    def line(self, number: int) -> str:
        return "".join(self._lines[number - 1 : number])

    def maker_of(self, name: str) -> ast.stmt | None:
        """The last top-level statement that ran and gave the name a value, else an `import *`."""
        makers = {bound: it for it in self._statements(self._tree) for bound in _names_bound(it)}
        return makers.get(name) or makers.get("*")

    def calls(self) -> list[tuple[str, str]]:
        """The top-level calls that were made for their effect, each with its place."""
        return [
            (ast.unparse(it.value.func), f"{self.path}, line {it.lineno}")
            for it in self._statements(self._tree)
            if isinstance(it, ast.Expr) and isinstance(it.value, ast.Call)
        ]

    def _statements(self, block: ast.AST) -> Iterator[ast.stmt]:
        for node in ast.iter_child_nodes(block):
            if isinstance(node, _BLOCKS):
                yield from self._statements(node)
            elif isinstance(node, ast.stmt):
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                if not self.lines_run.isdisjoint(lines):
                    yield node


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {it.asname or it.name.partition(".")[0] for it in statement.names}
    names = (it for it in ast.walk(statement) if isinstance(it, ast.Name))
    return {it.id for it in names if isinstance(it.ctx, ast.Store)}
