"""Heat diffusion in Taichi against NumPy."""

import numpy as np
import taichi as ti


def test_diffusion():
    ti.init(arch=ti.cuda, enable_fallback=False)
    size = 48
    heat, warmer = ti.field(ti.f32, (size, size)), ti.field(ti.f32, (size, size))

    @ti.kernel
    def step():
        for i, j in ti.ndrange((1, size - 1), (1, size - 1)):
            warmer[i, j] = (heat[i - 1, j] + heat[i + 1, j] + heat[i, j - 1] + heat[i, j + 1]) / 4
        for i, j in ti.ndrange((1, size - 1), (1, size - 1)):
            heat[i, j] = warmer[i, j]

    @ti.kernel
    def total() -> ti.f32:
        result = 0.0
        for i, j in heat:
            result += heat[i, j]
        return result

    expected = np.random.default_rng(1).random((size, size), np.float32)
    heat.from_numpy(expected)
    for _ in range(5):
        step()
        expected[1:-1, 1:-1] = (expected[:-2, 1:-1] + expected[2:, 1:-1] + expected[1:-1, :-2] + expected[1:-1, 2:]) / 4
    np.testing.assert_allclose(heat.to_numpy(), expected, rtol=1e-6)
    np.testing.assert_allclose(total(), expected.sum(), rtol=1e-5)
