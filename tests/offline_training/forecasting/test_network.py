import numpy as np
from scipy.special import softmax

from modewatch.models.forecast.trend import OUTPUTS, UNITS, law_shapes
from modewatch.offline_training.forecasting.trend.network import batch_gradient


def test_the_gradient_is_that_of_the_weighted_log_likelihood():
    random, rows, laws = np.random.default_rng(0), 20, 12
    batch = np.column_stack([random.normal(size=(rows, 3)), np.ones(rows)]).astype(np.float32)
    layers = [random.normal(0, 0.4, shape).astype(np.float32) for shape in [(4, UNITS), (UNITS + 1, OUTPUTS)]]
    likelihoods, prior = random.random((6, laws)) ** 4, random.normal(size=laws)
    outcomes, shares, shapes = random.integers(0, 6, rows), random.uniform(0.5, 2, rows), law_shapes(laws)

    def loss(hidden, output):
        sums = batch @ hidden
        location, sharpness, *bumps = (sums / np.hypot(1, sums) @ output[:-1] + output[-1]).T[:, :, None]
        logits = prior - np.exp(sharpness) * (shapes[0] - location) ** 2 / 2 + np.hstack(bumps) @ shapes[1:]
        return -shares @ np.log((softmax(logits, axis=1) * likelihoods[outcomes]).sum(axis=1))

    def slope(layer, place):
        above, below = ([weights.astype(float) for weights in layers] for _ in range(2))
        above[layer][place] += 1e-6
        below[layer][place] -= 1e-6
        return (loss(*above) - loss(*below)) / 2e-6

    for layer, found in enumerate(
        batch_gradient(batch, outcomes, shares, likelihoods, prior, shapes, *layers)
    ):
        expected = [slope(layer, place) for place in np.ndindex(found.shape)]
        np.testing.assert_allclose(found.ravel(), expected, rtol=1e-3, atol=1e-4)
