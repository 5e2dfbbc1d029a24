"""Seeds the generators that TensorFlow's graph seed does not reach."""

import random


def seed_python(seed: int) -> None:
    """Keras and `tf.layers` initializers draw their seeds from `random`, and users' code draws from both."""
    import numpy as np

    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))
