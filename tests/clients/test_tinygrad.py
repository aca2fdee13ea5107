"""tinygrad's PTX back end (`DEV=CUDA:PTX`) against its CPU back end."""

import numpy as np
from tinygrad import Context, Device, Tensor, nn

RANDOM = np.random.default_rng(1)
POINTS = RANDOM.normal(size=(64, 8)).astype(np.float32)
LABELS = ((POINTS[:, 0] > 0) + 2 * (POINTS[:, 1] > 0)).astype(np.int32)
WEIGHTS = [RANDOM.normal(scale=0.3, size=shape).astype(np.float32) for shape in [(8, 32), (32, 4)]]


def train(device):
    points, labels = Tensor(POINTS, device=device), Tensor(LABELS, device=device)
    weights = [Tensor(initial.copy(), device=device) for initial in WEIGHTS]
    optimiser = nn.optim.SGD(weights, lr=0.5)
    losses = []
    with Context(TRAINING=1):
        for _ in range(10):
            optimiser.zero_grad()
            loss = ((points @ weights[0]).relu() @ weights[1]).sparse_categorical_crossentropy(labels).backward()
            loss.realize(*optimiser.schedule_step())
            losses.append(loss.item())
    return losses, [weight.numpy() for weight in weights]


def test_training():
    assert type(Device["CUDA"].renderer).__name__ == "PTXRenderer"
    (losses, weights), (cpu_losses, cpu_weights) = train("CUDA"), train("CPU")
    assert losses[-1] < losses[0] / 2
    np.testing.assert_allclose(losses, cpu_losses, rtol=1e-4)
    for found, expected in zip(weights, cpu_weights, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
