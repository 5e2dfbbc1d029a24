import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_harness import Epochs, Schedule, Shard
from estimator_harness.api.schedule import remaining_cycles
from estimator_harness.inputs.order import ExampleOrder

epochs = st.integers(1, 300).flatmap(lambda examples: st.builds(Epochs, st.just(examples), st.integers(1, examples)))


def evaluated(schedule):
    return [step for step in range(1, schedule.total_steps + 1) if schedule.evaluates_at(step)]


@pytest.mark.parametrize(
    ("examples", "batch", "options", "expected"),
    [
        (32, 4, {"train_epochs": 10, "epochs_between_evals": 4}, [32, 64, 80]),
        (10, 10, {"train_epochs": 10, "epochs_between_evals": 4, "ratio_fine_eval": 0.7}, [4, 5, 6, 7, 8, 9, 10]),
        (32, 15, {"train_epochs": 5}, [2, 4, 6, 8, 10]),
        (32, 5, {"train_epochs": 3}, [6, 12, 19]),
        (32, 4, {"train_epochs": 3, "max_train_steps": 11}, [8, 11]),
        (32, 4, {"train_epochs": 1, "max_train_steps": 11}, [8]),
        (32, 4, {"train_epochs": 2, "epochs_between_evals": 5}, [16]),
    ],
)
def test_evaluation_steps(examples, batch, options, expected):
    assert evaluated(Schedule.in_epochs(Epochs(examples, batch), **options)) == expected


def test_all_hundred_epochs_of_a_small_data_set_run():
    schedule = Schedule.in_epochs(Epochs(2040, 256), train_epochs=100)
    assert (schedule.total_steps, len(evaluated(schedule))) == (796, 100)


@given(epochs, st.integers(1, 40), st.integers(1, 12), st.floats(0, 1))
def test_evaluations_fall_on_the_epochs_that_the_rule_names(epochs, length, cycle, ratio):
    schedule = Schedule.in_epochs(epochs, train_epochs=length, epochs_between_evals=cycle, ratio_fine_eval=ratio)
    cycle_end = {k: min(length, -(-k // cycle) * cycle) for k in range(1, length + 1)}
    wanted = [k for k, end in cycle_end.items() if k == end or end > int(length * ratio)]
    assert evaluated(schedule) == [k * epochs.examples // epochs.batch_size for k in wanted]


@given(epochs, st.integers(1, 8), st.integers(1, 4), st.sampled_from(["0.01", "0.3", "0.5", "1", "1.5", "3"]))
def test_saves_are_counted_from_the_start_of_each_cycle(epochs, length, cycle, interval):
    schedule = Schedule.in_epochs(
        epochs, train_epochs=length, epochs_between_evals=cycle, save_checkpoints_epochs=float(interval)
    )
    wanted = set(evaluated(schedule))
    for start in range(0, length, cycle):
        mark = start
        while (mark := mark + Fraction(interval)) < min(length, start + cycle):
            wanted |= {mark * epochs.examples // epochs.batch_size} - {0}
    steps = range(1, schedule.total_steps + 1)
    assert {step for step in steps if step in schedule.save_steps or schedule.evaluates_at(step)} == wanted


@given(epochs, st.integers(1, 2000))
def test_a_step_lies_inside_its_epoch(epochs, step):
    epoch = epochs.containing(step)
    assert epochs.step_at(epoch - 1) < step <= epochs.step_at(epoch)


@given(st.lists(st.integers(1, 9), max_size=8), st.integers(0, 80))
def test_the_remaining_cycles_end_where_the_whole_ones_do(cycles, done):
    ends = [done + end for end in itertools.accumulate(remaining_cycles(cycles, done))]
    assert ends == [end for end in itertools.accumulate(cycles) if end > done]


@given(epochs, st.integers(0, 2**63 - 1), st.integers(1, 4))
def test_each_epoch_holds_each_example_once_however_the_batch_is_shared(epochs, seed, ranks):
    def stream(shards):
        order = ExampleOrder(epochs.examples, epochs.batch_size, seed)
        steps = range(epochs.step_at(3) + 1)
        return np.concatenate([order.examples(order.positions(step, shard)) for step in steps for shard in shards])

    whole = stream([Shard()])
    for epoch in whole[: 3 * epochs.examples].reshape(3, -1):
        assert sorted(epoch) == list(range(epochs.examples))
    assert stream([Shard(rank, ranks) for rank in range(ranks)]).tolist() == whole.tolist()


def test_the_order_changes_with_epoch_and_seed_and_is_known_at_any_step():
    def batch(seed, step):
        order = ExampleOrder(50, 50, seed)
        return tuple(order.examples(order.positions(step, Shard())))

    assert len({batch(0, 0), batch(0, 1), batch(1, 0), batch(0, 10**9)}) == 4
    assert batch(0, 10**9) == batch(0, 10**9)
