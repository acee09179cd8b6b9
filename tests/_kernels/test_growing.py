import numpy as np

from alsrec._kernels.growing import resized


def test_growing_copies_rarely_and_never_writes_past_a_foreign_view():
    whole = np.ones((4, 3))
    array, copies = whole[:2], 0
    for n_rows in range(3, 1000):
        grown = resized(array, n_rows)
        copies += not np.shares_memory(grown, array)
        array = grown
    assert copies < 30
    assert whole.all()
    assert array.sum() == 6
    assert array.ctypes.data % 64 == 0
