"""Multiplies two float32 matrices again and again, with the kernels that the harness uses."""

from benchmarks.stamps import stamp
from estimator_harness.hardware.environment import prepare_environment

SIDE = 3072
OPERATIONS = 2 * SIDE**3


def main() -> None:
    prepare_environment()
    import tensorflow as tf

    matrix = tf.random.normal([SIDE, SIDE])
    while True:
        stamp("step", float((matrix @ matrix)[0, 0]))


if __name__ == "__main__":
    main()
