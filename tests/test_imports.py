"""Imports go one way through the package, and use only what scikit-learn makes public."""

import ast
import pickle
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skcrf
from tests.estimators.helpers import make_dicts, run_python

ROOT = Path(skcrf.__file__).parent
SOURCES = sorted(p for p in ROOT.rglob("*") if p.suffix in (".py", ".pyi", ".pyx", ".pxd"))

# A part may import from the rows below its own. "skcrf" is the package's own __init__.
LAYERS = [
    {"cli"},
    {"plot", "distributed", "model_selection", "compat"},
    {"skcrf"},
    {"_saving"},
    {"estimators"},
    {"metrics", "datasets"},
    {"_text"},
    {"_models"},
    {"inference", "features", "_optimize"},
    {"_data", "_simd"},
    {"saved states"},
    {"_utils"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
WITHOUT_SCIKIT_LEARN = {"inference", "_models", "_optimize", "_simd"}

CYTHON_IMPORT = re.compile(r"^ *((?:from \S+ )?c?import (?:\([^)]*\)|.*))", re.MULTILINE)


def imported_names(text, package, *, cython=False):
    """Yield the full dotted name of everything that a module imports, inside functions too."""
    if cython:
        text = "\n".join(CYTHON_IMPORT.findall(text)).replace("cimport ", "import ")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def part_of(name):
    """Return the sub-package or top-level module that holds a name, or None if it is not ours."""
    package, part, *_ = [*name.split("."), "__init__"]
    if package != "skcrf":
        return None
    if name.startswith(("skcrf._saving.state", "skcrf._saving.migrations")):
        return "saved states"  # Every class that can be saved stands on these two.
    modules = {path.relative_to(ROOT).parts[0].split(".")[0] for path in SOURCES}
    return part if part in modules - {"__init__"} else "skcrf"


@pytest.fixture(scope="module")
def imports():
    """Every import in the package, as (file, its part, imported name)."""
    found = []
    for path in SOURCES:
        file = path.relative_to(ROOT.parent)
        package, cython = ".".join(file.parent.parts), path.suffix in (".pyx", ".pxd")
        part = part_of(f"{package}.{path.stem}")
        names = imported_names(path.read_text(encoding="utf-8"), package, cython=cython)
        found += [(str(file), part, name) for name in names]
    assert {"estimators", "inference"} <= {part for _, part, _ in found}
    return found


def test_every_form_of_import_is_seen():
    python = "import a.b as c\ndef f():\n    from .. import cli\n    from .x import (y,\n z)"
    expected = ["a.b", "skcrf.cli", "skcrf.inference.x.y", "skcrf.inference.x.z"]
    assert list(imported_names(python, "skcrf.inference")) == expected
    cython = "cdef int n\n" + python.replace("import", "cimport")
    assert list(imported_names(cython, "skcrf.inference", cython=True)) == expected


def test_imports_go_one_way(imports):
    for file, part, name in imports:
        if (target := part_of(name)) not in (None, part):
            assert DEPTH[target] > DEPTH[part], f"{file} imports {name}"


def test_models_inference_and_solvers_do_without_scikit_learn(imports):
    for file, part, name in imports:
        if part in WITHOUT_SCIKIT_LEARN:
            assert name.split(".")[0] != "sklearn", f"{file} imports {name}"


def test_nothing_private_comes_from_scikit_learn(imports):
    for file, _, name in imports:
        if name.split(".")[0] == "sklearn":
            assert not re.search(r"\.(_(?!_)|externals|fixes)", name), f"{file} imports {name}"


def test_no_modules_import_each_other(imports):
    modules = {str(path.relative_to(ROOT.parent).with_suffix("")): path for path in SOURCES}
    needs = {}
    for file, _, name in imports:
        if file.endswith(".pyi"):  # a stub is never run
            continue
        path = name.replace(".", "/")
        homes = [path, f"{path}/__init__", path.rpartition("/")[0]]
        if (
            home := next((home for home in homes if home in modules), None)
        ) and "__init__" not in file:
            needs.setdefault(file.rpartition(".")[0], set()).add(home)
    assert len(needs) > 50
    TopologicalSorter({name: homes - {name} for name, homes in needs.items()}).prepare()


def test_no_type_is_any(imports):
    assert [file for file, _, name in imports if name == "typing.Any"] == []


HEAVY = "print(sorted({'scipy', 'sklearn'} & set(sys.modules)))"


@pytest.mark.parametrize("name", ["chain.model", "hmm.model", "graph.model", "boltzmann.model"])
def test_fitted_models_import_neither_scipy_nor_scikit_learn(name):
    assert run_python(f"import sys, skcrf._models.{name}; {HEAVY}").strip() == "[]"


def test_a_chain_predicts_without_them(tmp_path):
    X, y = make_dicts()
    crf = skcrf.CRFClassifier(order=2, edge_features=["noise"]).fit(X, y)
    (path := tmp_path / "state").write_bytes(pickle.dumps((crf.__getstate__()["model"], X)))
    code = f"""
import pickle, sys
from skcrf._models.chain.model import ChainModel
state, X = pickle.load(open(sys.argv[1], "rb"))
model = ChainModel.from_state(state)
model.predict_proba(X), model.predict_spans(X)
print(list(model.predict(X)))
{HEAVY}
"""
    assert run_python(code, path).splitlines() == [str(list(crf.predict(X))), "[]"]
