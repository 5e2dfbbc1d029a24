"""An input with lasting state resumes exactly, and a graph that the harness cannot handle still trains."""

import pytest
from support.command_line import saved_steps

pytestmark = pytest.mark.slow


def test_a_list_that_a_generator_shuffles_in_place_is_the_same_after_a_kill_at_the_last_save(pair):
    broken, unbroken = pair("""
        rows = list(range(64))
        def batches():
            while True:
                np.random.shuffle(rows)
                yield X[rows[:8]], Y[rows[:8]]
        def shuffling():
            return tf.data.Dataset.from_generator(batches, (tf.float32,) * 2, ([8, 4], [8, 1])).prefetch(9)
        class Saved(tf1.train.CheckpointSaverListener):
            def after_save(self, session, step):
                may_die(f"save {step}")
        for epoch in range(2):
            estimator().train(shuffling, steps=5, saving_listeners=[Saved()])
        report(rows)
    """)
    broken.kill_at("save 5")
    broken.launch()
    assert broken.outcome() == unbroken
    assert broken.guarantees() == {"exact"}


def test_failures_of_the_harness_become_reasons(project):
    script = project("""
        from estimator_harness.engine.core.draws import twins
        from estimator_harness.engine.core.input_position import queues
        from estimator_harness.engine.core.ordering import races
        twins._TWINS["RandomUniform"] = queues.reached = races.order_sums = lambda *_, **__: 1 / 0
        estimator().train(train_input, steps=5)
    """)
    said = script.launch()
    assert saved_steps(script.run)[-1] == 5
    for reason in ("stateful random op dropout", "could not follow the input", "could not fix the order"):
        assert reason in said
