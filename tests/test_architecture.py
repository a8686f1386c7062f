"""Imports run one way, and each framework is known to one part of the package."""

import ast
import re

import pytest

from gpu_utd.package import PACKAGE

# Each may import only those before it. Stages come before the cache, the budget and the workers, so know none of them.
LAYERS = """
    package errors records settings tensors
    runtime.files runtime.progress runtime.compiled runtime.verdicts runtime.device runtime.blocks launch steps
    corpus features segments embedding search selection rescoring lexicon output evaluation proof
    runtime inputs ingest pipeline discovery scoring comparison training query cli demo
""".split()  # noqa: SIM905
SETTINGS_OF_THE_CORPUS = "gpu_utd.corpus.source."


def imports_in(path):
    """Full dotted names, including those imported inside functions."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {path.relative_to(PACKAGE).as_posix(): [*imports_in(path)] for path in PACKAGE.rglob("*.py")}


def layer_of(name):
    """Of a dotted name. What the package's own `__init__` exports comes after all that it is made of."""
    parts = name.removeprefix("gpu_utd.").split(".")
    return LAYERS.index(next((each for each in (".".join(parts[:2]), parts[0]) if each in LAYERS), "cli"))


def test_no_module_imports_a_later_layer():
    assert {file.partition("/")[0].removesuffix(".py") for file in IMPORTS} <= {*LAYERS, "__init__", "__main__"}
    backwards = [
        f"{file} imports {name}"
        for file, names in IMPORTS.items()
        for name in names
        if name.startswith("gpu_utd.")
        and not name.startswith(SETTINGS_OF_THE_CORPUS)
        and layer_of(name) > layer_of(file.replace("/", "."))
    ]
    assert backwards == []


def test_no_library_is_used_through_a_private_name():
    private = re.compile(r"\b(torch|ray|np|av|soundfile|numba|hydra|faiss|Tensor)(\.\w+)*\._[a-zA-Z]|unittest")
    assert [file for file in IMPORTS if private.search((PACKAGE / file).read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    ("library", "home"), [("hydra", "cli/config.py"), ("omegaconf", "cli/config.py"), ("cupy", "launch.py")]
)
def test_one_module_knows_each_framework(library, home):
    assert [file for file, names in IMPORTS.items() if any(name.split(".")[0] == library for name in names)] == [home]
