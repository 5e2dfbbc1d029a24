"""Seeds the generators that TensorFlow's graph seed does not reach."""

import random


def seed_python(seed: int) -> None:
    """Seeds `random` and NumPy. Users' code draws from both, and Keras and `tf.layers` initializers from `random`."""
    import numpy as np

    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))
