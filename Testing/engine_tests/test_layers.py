"""Each unit imports only from those above it, so there is no cycle. Local imports count too."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = "HMRFLevelSetLogic"
LAYERS = """errors presets settings voxels result phantoms anatomy prepare model hmrf levelset engine snap grow measure
files report run cohort cli __main__""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in sorted((ROOT / PACKAGE).rglob("*.py"))
}
del MODULES[f"{PACKAGE}.__init__"]  # the API, which loads the rest on first use


def imports(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                whole = f"{source}.{alias.name}"
                if alias.name != "__version__":
                    yield whole if whole in MODULES or source == PACKAGE else source


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_above_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for module in (each for each in MODULES if each.split(".")[1] == layer):
        for top, *rest in (name.split(".") for name in imports(module)):
            assert top not in ("slicer", "qt", "ctk", "HMRFLevelSetLib"), module
            assert top != PACKAGE or rest[0] in allowed, f"{module} imports {rest[0]}"


def test_every_module_has_a_layer_and_none_is_in_a_cycle():
    assert {module.split(".")[1] for module in MODULES} <= set(LAYERS)
    graphlib.TopologicalSorter({module: set(imports(module)) & MODULES.keys() for module in MODULES}).prepare()


def test_measurements_need_nothing_of_the_engine():
    engine = tuple(f"{PACKAGE}.{layer}" for layer in LAYERS[LAYERS.index("anatomy") : LAYERS.index("measure")])
    for module in (each for each in MODULES if each.startswith(f"{PACKAGE}.measure")):
        assert not [name for name in imports(module) if name.startswith(engine)], module
