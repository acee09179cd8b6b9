"""Sphinx settings. Neither the build nor the site needs a network."""

import doctest
from importlib.util import find_spec
from shutil import which

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import alsrec  # Before autodoc mocks pyarrow, which pandas would take for the real one.

project = "alsrec"
release = alsrec.__version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
autodoc_mock_imports = [] if find_spec("pyspark") else ["pyspark", "pyarrow"]
numpydoc_show_class_members = False
doctest_default_flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# Pages write files, so each runs in a folder of its own.
doctest_global_setup = """
import contextlib, tempfile
_stack = contextlib.ExitStack()
_stack.enter_context(contextlib.chdir(_stack.enter_context(tempfile.TemporaryDirectory())))
"""
doctest_global_cleanup = "_stack.close()"

_runs_spark = find_spec("pyspark") and which("java")
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": "plot_" if _runs_spark else "plot_(?!spark)",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = f"alsrec {release}"
html_theme_options = {
    "footer_start": [],
    "footer_end": [],
    "navbar_align": "left",
    "secondary_sidebar_items": {"generated/*": ["page-toc"]},  # Elsewhere, code needs the width.
}
html_show_sourcelink = False
html_sidebars = {"index": [], "getting_started": [], "contributing": []}
html_math_renderer = "mathml"


def _write_mathml(writer, node):
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def _leave_docstrings_to_pytest(app, doctree):
    """The test suite runs the docstrings' examples, and gives Spark's a session."""
    if app.builder.name == "doctest" and app.env.docname.startswith("generated/"):
        doctree.clear()


def _unlink_measures(app, doctree):
    """Docutils takes NDCG@10 for an email address."""
    for link in list(doctree.findall(nodes.reference)):
        if link.get("refuri", "").startswith("mailto:"):
            link.parent.replace(link, nodes.Text(link.astext()))


def setup(app):
    app.add_html_math_renderer("mathml", (_write_mathml, None), (_write_mathml, None))
    app.connect("doctree-read", _leave_docstrings_to_pytest, priority=900)
    app.connect("doctree-read", _unlink_measures)
