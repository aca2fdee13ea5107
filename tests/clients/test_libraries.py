"""NVIDIA's libraries are not served. Each case pins what a program that reaches one gets."""

import ctypes
import sysconfig
from ctypes import byref, c_float, c_void_p
from pathlib import Path

import cupy as cp
import numpy as np
import pytest

WHEELS = Path(sysconfig.get_path("purelib"), "nvidia")
VALUES = np.random.default_rng(1).integers(-4, 5, (32, 32)).astype(np.float32)
ONE, ZERO = byref(c_float(1)), byref(c_float(0))


def load(name):
    return ctypes.CDLL(next(WHEELS.glob(f"*/lib/{name}")))


def assert_fails_cleanly(call, values):
    """`call` takes the addresses of the input and the output, and returns the first status that is not success."""
    values, result = cp.asarray(values), cp.zeros(values.shape, values.dtype)
    assert call(c_void_p(values.data.ptr), c_void_p(result.data.ptr)) != 0, "the library reports success"
    cp.cuda.runtime.deviceSynchronize()
    assert (cp.arange(3) + 1).tolist() == [1, 2, 3]


def test_matrix_product():
    cublas, handle = load("libcublas.so.13"), c_void_p()

    def square(matrix, result):
        arguments = 0, 0, 32, 32, 32, ONE, matrix, 32, matrix, 32, ZERO, result, 32
        return cublas.cublasCreate_v2(byref(handle)) or cublas.cublasSgemm_v2(handle, *arguments)

    assert_fails_cleanly(square, VALUES)


@pytest.mark.parametrize("name", ["libcufft.so.11", "libcufft.so.12"])
def test_fourier_transform(name):
    cufft, plan, complex_to_complex, forward = load(name), ctypes.c_int(), 0x29, -1

    def transform(signal, result):
        status = cufft.cufftPlan1d(byref(plan), 32, complex_to_complex, 1)
        return status or cufft.cufftExecC2C(plan, signal, result, forward)

    assert_fails_cleanly(transform, VALUES[0].astype(np.complex64))


def test_an_activation_runs_because_its_kernel_has_ptx():
    cudnn, handle, tensor, activation, relu = load("libcudnn.so.9"), c_void_p(), c_void_p(), c_void_p(), 1
    values, result = cp.asarray(VALUES), cp.zeros(VALUES.shape, VALUES.dtype)
    source, target = c_void_p(values.data.ptr), c_void_p(result.data.ptr)
    assert cudnn.cudnnCreate(byref(handle)) == 0
    assert cudnn.cudnnCreateTensorDescriptor(byref(tensor)) == 0
    assert cudnn.cudnnSetTensor4dDescriptor(tensor, 0, 0, 1, 1, 32, 32) == 0
    assert cudnn.cudnnCreateActivationDescriptor(byref(activation)) == 0
    assert cudnn.cudnnSetActivationDescriptor(activation, relu, 0, ctypes.c_double(0)) == 0
    assert cudnn.cudnnActivationForward(handle, activation, ONE, tensor, source, ZERO, tensor, target) == 0
    np.testing.assert_array_equal(result.get(), np.maximum(VALUES, 0))
