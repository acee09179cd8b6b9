"""Compiled loops, the choice of CPU level, and threads. This package knows only arrays."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

if not find_spec(f"{__name__}._cpu"):
    raise ImportError(
        f"Python found alsrec's source folder, {Path(__file__).parents[1]}, which holds no "
        "compiled kernels. Run `pip install .` if you have not, then start Python from another "
        "folder or as `python -P`. Run the tests as `pytest`, not `python -m pytest`."
    )

import_module(f"{__name__}.openmp")  # Before any kernel loads the runtime.
