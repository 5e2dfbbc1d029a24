"""Draws batches from the plain pipeline as fast as it makes them.

python -m benchmarks.baselines.plain_input SHARDS SIDE BATCH
"""

import sys
from pathlib import Path

import tensorflow as tf

from benchmarks.baselines import estimator_inputs, recipes
from benchmarks.stamps import stamp


def main(shards: str, side: str, batch: str) -> None:
    recipe = recipes.CLASSIFIERS["resnet50"]._replace(side=int(side), batch=int(batch))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(estimator_inputs.images(Path(shards), "train", recipe))
        pixel = iterator.get_next()[0][0, 0, 0, 0]
        session.run(iterator.initializer)
        while True:
            stamp("step", session.run(pixel))


if __name__ == "__main__":
    main(*sys.argv[1:])
