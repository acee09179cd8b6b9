"""Pick the build of each kernel that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from alsrec._kernels import _cpu


def _module_name(kernel: str, level: str) -> str:
    return f"alsrec._kernels.{kernel}_{level.replace('-', '_')}"


#: The levels that were built and that this processor can run, lowest first.
AVAILABLE = [
    level
    for level in _cpu.supported_levels()
    if level == "baseline" or find_spec(_module_name("_rows", level))
]
LEVEL = os.environ.get("ALSREC_CPU_LEVEL") or AVAILABLE[-1]
if LEVEL not in AVAILABLE:
    raise ImportError(
        f"ALSREC_CPU_LEVEL is {LEVEL!r}, but this build and processor offer only "
        f"{', '.join(AVAILABLE)}. Set it to one of those, or unset it."
    )


def load_kernel(kernel: str) -> ModuleType:
    """Import `kernel` as built for the level in use."""
    return import_module(_module_name(kernel, LEVEL))
