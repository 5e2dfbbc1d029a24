"""Prints the size of the saved input state, and how long training waits for it, with 10,000 images in a shuffle buffer.

Run it as `python -m benchmarks.probes.input_state`. The pixels are random, so they do not compress.
"""

import time

IMAGES = 10_000
CASES = ((32, "uint8"), (32, "float32"), (224, "uint8"))
BATCHES = 20


def measure(side: int, dtype: str) -> str:
    import tensorflow as tf

    from estimator_harness.engine.core.input_position.watching import watch_input

    def image(number: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.random.stateless_uniform([side, side, 3], tf.stack([number, number]), maxval=255), dtype)

    with tf.Graph().as_default() as graph:
        with watch_input(graph) as position:
            batches = tf.data.Dataset.range(5 * IMAGES).map(image).shuffle(IMAGES, seed=0).repeat().batch(32)
            step = tf.compat.v1.data.make_one_shot_iterator(batches).get_next().op
            position.finish(step)
        stalls = []
        with tf.compat.v1.train.SingularMonitoredSession(hooks=position.hooks()) as session:
            for _ in range(2):
                for _ in range(BATCHES):
                    session.run(step)
                began_at = time.monotonic()
                captured = position.capture(session.raw_session())
                stalls.append(time.monotonic() - began_at)
        with tf.compat.v1.Session() as session:
            began_at = time.monotonic()
            position.restore(session, captured)
            restore = time.monotonic() - began_at
    [place] = captured["iterators"].values()
    size = f"{len(place['saved']['state']) / 1e6:.0f} MB" if place["saved"] else "not saved, so read forward"
    return f"{size}; first stall {stalls[0]:.3f} s, next {stalls[1]:.3f} s; restore {restore:.2f} s"


if __name__ == "__main__":
    for side, dtype in CASES:
        print(f"{side}x{side}x3 {dtype}: {measure(side, dtype)}", flush=True)
