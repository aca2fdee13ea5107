"""Triton against NumPy. PyTorch, which usually holds the memory, is left out."""

import ctypes

import numpy as np
import triton
import triton.language as tl

CUDA = ctypes.CDLL("libcuda.so.1")
RANDOM = np.random.default_rng(1)


class Buffer:
    def __init__(self, array):
        self.array, self.dtype, self.address = array.copy(), array.dtype, ctypes.c_uint64()
        assert CUDA.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(array.nbytes)) == 0
        assert CUDA.cuMemcpyHtoD_v2(self.address, self.array.ctypes, ctypes.c_size_t(array.nbytes)) == 0

    def data_ptr(self):
        return self.address.value

    def get(self):
        assert CUDA.cuMemcpyDtoH_v2(self.array.ctypes, self.address, ctypes.c_size_t(self.array.nbytes)) == 0
        return self.array


def make_context_current():
    context = ctypes.c_void_p()
    assert CUDA.cuInit(0) == 0
    assert CUDA.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert CUDA.cuCtxSetCurrent(context) == 0


@triton.jit
def softmax(rows, width, block: tl.constexpr):
    columns = tl.arange(0, block)
    row = rows + tl.program_id(0) * width + columns
    values = tl.load(row, mask=columns < width, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(row, powers / tl.sum(powers), mask=columns < width)


def test_softmax():
    make_context_current()
    values = RANDOM.normal(size=(20, 781)).astype(np.float32)
    rows = Buffer(values)
    softmax[(20,)](rows, 781, 1024)
    np.testing.assert_allclose(rows.get(), np.exp(values) / np.exp(values).sum(axis=1, keepdims=True), rtol=1e-5)
