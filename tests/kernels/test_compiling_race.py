import numpy as np

from pixfeed.kernels.sums import sum_levels


def test_a_thread_that_comes_second_to_compile_goes_on():
    plane, out = np.full(100, 2, np.uint8), np.zeros((1, 1, 2), np.int64)
    arguments = np.array([plane.ctypes.data]), np.array([plane.size]), out
    sum_levels(*arguments)
    sum_levels._compile(sum_levels.dispatcher.signatures[0])  # It had seen no overloads, and then waited.
    sum_levels(*arguments)
    assert out.tolist() == [[[400, 800]]]
