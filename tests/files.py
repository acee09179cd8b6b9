"""Edit a saved model, for the tests of what `load` refuses."""

import numpy as np

from alsrec._saving.archive import as_bytes, from_bytes


def rewritten(path, change):
    """A file with valid checksums, whose header and arrays `change` has edited."""
    with np.load(path) as archive:
        arrays = dict(archive)
    header = from_bytes(arrays["header"])
    change(header, arrays)
    np.savez(path.with_name("changed.npz"), **arrays | {"header": as_bytes(header)})
    return path.with_name("changed.npz")
