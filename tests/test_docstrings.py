"""The examples in the docstrings. Those that need a cluster run with the Spark tests."""

import doctest
from importlib import import_module
from pkgutil import iter_modules

import pytest

import alsrec


def docstrings_with_examples(module):
    yield from (test for test in doctest.DocTestFinder().find(module) if test.examples)
    for child in iter_modules(getattr(module, "__path__", []), f"{module.__name__}."):
        if child.name != "alsrec.spark" and not child.name.startswith("alsrec._kernels._"):
            yield from docstrings_with_examples(import_module(child.name))


@pytest.mark.parametrize("docstring", list(docstrings_with_examples(alsrec)), ids=lambda d: d.name)
def test_the_example_prints_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(docstring).failed
