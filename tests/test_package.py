"""`help()` explains every public name, and no modules import each other in a circle."""

import ast
import doctest
import graphlib
import inspect
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import mixtura

# Users get these from a function, and never make them.
RESULTS = {
    *("Clustering", "CovariateEffects", "CutOffs", "EMStep", "InvarianceTest"),
    *("LikelihoodRatioTest", "MergedClusters", "ModelComparison", "OutcomeMeans"),
    *("SequentialTests", "Stability", "StandardErrors", "Table"),
}


def parameters_of(public):
    if inspect.isclass(public) and issubclass(public, Warning | list):
        return []
    return [name for name in inspect.signature(public).parameters if not name.startswith("_")]


@pytest.mark.parametrize("name", mixtura.__all__)
def test_help_names_every_parameter_and_its_examples_run(name, tmp_path, monkeypatch):
    public = getattr(mixtura, name)
    prose, has_example, _ = inspect.cleandoc(public.__doc__).partition("Examples\n--------\n>>> ")
    assert set(parameters_of(public)) <= set(re.findall(r"\w+", prose))
    assert has_example or name in RESULTS or name.endswith("Warning")

    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for own in doctest.DocTestFinder().find(public, globs={}):  # Those of its methods too.
        own.globs |= {} if own.name == name else {name: public}
        runner.run(own)
    pyplot.close("all")
    assert not runner.failures
    assert runner.tries or not has_example


def imported_by(path):
    """Yield all that a file imports, also inside functions and for type checkers."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_import_goes_in_a_circle():
    root = Path(mixtura.__file__).parent
    names = {path: path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")}
    modules = {".".join(own.parts).removesuffix(".__init__"): path for path, own in names.items()}
    graph = {
        module: {own if own in modules else own.rpartition(".")[0] for own in imported_by(path)}
        for module, path in modules.items()
    }
    assert "mixtura._parts.gaussian" in graph["mixtura._parts.student"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises an error that names any circle.
