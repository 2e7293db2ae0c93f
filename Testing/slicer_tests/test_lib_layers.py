"""In HMRFLevelSetLib, worker comes before scene, and scene before ui. Local imports count too."""

import ast
import graphlib
from importlib.util import resolve_name

import pytest
from scenes import MODULE

LIB = "HMRFLevelSetLib"
FORBIDDEN = {
    "worker": (f"{LIB}.scene", f"{LIB}.ui", "slicer", "qt", "ctk", "SampleData", "SegmentEditorEffects"),
    "scene": (f"{LIB}.ui", "ctk", "SegmentEditorEffects"),
    "ui": (),
}
TREES = {
    ".".join(path.relative_to(MODULE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in (MODULE / LIB).rglob("*.py")
}


def imports(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (source, *(f"{source}.{alias.name}" for alias in node.names))


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_imports_nothing_that_comes_after_it(layer):
    for module in (each for each in TREES if each.split(".")[1] == layer):
        assert not [name for name in imports(module) if name.startswith(FORBIDDEN[layer])], module


def test_every_module_has_a_layer_and_none_is_in_a_cycle():
    assert {module.split(".")[1] for module in TREES} == {"__init__", *FORBIDDEN}
    graphlib.TopologicalSorter({module: set(imports(module)) & TREES.keys() for module in TREES}).prepare()
