"""Small scenes for the tests of tiles and polygons."""

import numpy as np


def fields(shape=(70, 90), n_bands=4, noise=25, seed=0):
    """Noisy uint16 fields of uneven shape, with one thin road that winds through them."""
    rng = np.random.default_rng(seed)
    places = np.moveaxis(np.indices(shape), 0, -1)
    seeds = rng.uniform(0, shape, (14, len(shape)))
    owners = np.square(places[..., None, :] - seeds).sum(axis=-1).argmin(axis=-1)
    values = rng.uniform(1000, 2000, (14, n_bands))[owners]
    y, x = places[..., -2], places[..., -1]
    values[abs(y - shape[-2] / 2 - 12 * np.sin(x / 7)) < 1.5] = 3000
    return (values + rng.normal(0, noise, values.shape)).astype(np.uint16)


def holed(shape=(70, 90)):
    """A mask with a missing corner, a gap from top to bottom, and scattered missing pixels."""
    y, x = np.indices(shape)
    return (
        (x + y > 25) & (abs(x - 30 - y // 5) > 1) & (np.random.default_rng(1).random(shape) > 0.02)
    )
