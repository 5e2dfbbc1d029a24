"""Builds an input as a training call does, and reads it with and without a resume."""

import contextlib
import itertools

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_harness.engine.core.draws.keying import key_draws
from estimator_harness.engine.core.input_position.watching import watch_input
from estimator_harness.run_folder.storage import plain_data


class Launch:
    def __init__(self, session, position, batch):
        self.session, self.position, self.batch = session, position, batch

    def take(self, count=None):
        """Returns the next batches as lists, and stops early at the end of the input."""
        batches = []
        with contextlib.suppress(tf.errors.OutOfRangeError):
            for _ in itertools.islice(itertools.count(), count):
                batches.append(tf.nest.map_structure(lambda a: np.asarray(a).tolist(), self.session.run(self.batch)))
        return batches

    def capture(self):
        return plain_data.decode(plain_data.encode(self.position.capture(self.session)))


@contextlib.contextmanager
def launch(input_fn, captured=None, *, seed=1, graph_seed=None, **options):
    with tf.Graph().as_default() as graph:
        graph.seed = graph_seed
        with key_draws(graph, seed=0, input_seed=seed) as draws, watch_input(graph, seed=seed, **options) as position:
            batch = input_fn()
            if isinstance(batch, tf.compat.v2.data.Dataset):
                iterator = tf.data.make_initializable_iterator(batch)
                tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
                batch = iterator.get_next()
            step = tf.group(batch)
            draws.finish()
            position.finish(step)
        with tf.train.SingularMonitoredSession(hooks=position.hooks()) as session:
            if captured is not None:
                position.restore(session.raw_session(), captured)
            yield Launch(session.raw_session(), position, batch)


def check_resumes(input_fn, stops, total, **options):
    """Asserts that a resume at each stop continues the unbroken batches. Returns those batches and the places."""
    batches, places = [], []
    with launch(input_fn, **options) as unbroken:
        for stop in stops:
            batches += unbroken.take(stop - len(batches))
            places.append(unbroken.capture())
        batches += unbroken.take(total - len(batches))
        assert unbroken.position.unrepeatable == []
    for stop, place in zip(stops, places, strict=True):
        with launch(input_fn, place, **options) as resumed:
            assert resumed.take(total - stop) == batches[stop:], f"after {stop} batches"
            assert resumed.position.unrepeatable == []
    return batches, places


def is_saved(place):
    """Returns whether a resume from a place reads nothing forward."""
    return all(each["saved"] and each["saved"]["taken"] == each["taken"] for each in place["iterators"].values())
