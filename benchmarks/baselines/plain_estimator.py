"""A plain `tf.estimator` trainer: stock settings, and the usual loop of `train` and `evaluate`."""

import argparse
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.baselines import estimator_inputs as inputs
from benchmarks.baselines import estimator_networks as networks
from benchmarks.baselines import recipes
from benchmarks.stamps import stamp

v1 = tf.compat.v1


class Stamps(v1.train.SessionRunHook):  # type: ignore[misc, name-defined]
    def begin(self) -> None:
        stamp("parameters", sum(variable.shape.num_elements() for variable in v1.trainable_variables()))
        self._loss = v1.get_collection(v1.GraphKeys.LOSSES)[-1]

    def before_run(self, run_context: Any) -> Any:
        return v1.train.SessionRunArgs(self._loss)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        stamp("step", run_values.results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=[*recipes.CLASSIFIERS, *recipes.SEGMENTERS])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--steps", type=int, required=True, help="in each cycle")
    parser.add_argument("--cycles", type=int, default=1)
    parser.add_argument("--batch_size", type=int)
    options = parser.parse_args()
    if segmenter := recipes.SEGMENTERS.get(options.network):
        estimator = tf.estimator.Estimator(networks.segmenter_fn, options.model_dir, params={"recipe": segmenter})
        estimator.train(lambda: inputs.volumes(options.data, segmenter), [Stamps()], options.steps)
        return
    recipe = recipes.CLASSIFIERS[options.network]
    recipe = recipe._replace(batch=options.batch_size or recipe.batch)
    estimator = tf.estimator.Estimator(networks.classifier_fn, options.model_dir, params={"recipe": recipe})
    for _ in range(options.cycles):
        estimator.train(lambda: inputs.images(options.data, "train", recipe), [Stamps()], options.steps)
        estimator.evaluate(lambda: inputs.images(options.data, "validation", recipe))


if __name__ == "__main__":
    main()
