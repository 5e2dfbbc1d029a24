"""What hooks and functions do to a script's objects arrives in a second copy of the script, or is named."""

import itertools
import sys
import textwrap
import types

import numpy as np
import pytest

from estimator_harness.engine.core.python_state.tracking import PythonState, data_digest, generator_digest
from estimator_harness.run_folder.storage import plain_data

IMPORTS = """
import collections, dataclasses, datetime, enum, functools, itertools, logging, random, threading, types
import numpy as np
"""


@pytest.fixture
def launch(monkeypatch, tmp_path):
    """Runs a script's top level as a new process would, and returns its module."""

    def run(source):
        module = types.ModuleType("script")
        module.__file__ = str(tmp_path / "script.py")
        monkeypatch.setitem(sys.modules, "script", module)
        exec(compile(IMPORTS + textwrap.dedent(source), module.__file__, "exec"), vars(module))
        return module

    return run


@pytest.fixture
def carry(launch):
    """Calls a script's `step` three times, and carries the changes to a second launch. Returns both, and the size."""

    def run(source, steps_before_applying=0):
        first = launch(source)
        state = PythonState({"step": first.step})
        assert state.changes() == {}
        for _ in range(3):
            first.step()
            stored = plain_data.encode(state.changes())
            assert state.unsaved == []
        second = launch(source)
        state = PythonState({"step": second.step})
        for _ in range(steps_before_applying):
            second.step()
        state.apply(plain_data.decode(stored))
        assert state.unsaved == []
        return first, second, len(stored)

    return run


SCRIPTS = {
    "a hook's attributes": """
        class Hook:
            calls = 0
            def __init__(self):
                self.best, self.losses, self.recent, self.gone = np.inf, [], collections.deque(maxlen=2), 1
            def step(self):
                Hook.calls += 1
                self.best = np.float32(1 / Hook.calls)
                self.losses.append((Hook.calls, self.best))
                self.recent.append(Hook.calls)
                vars(self).pop("gone", None)
                return repr((Hook.calls, vars(self)))
        step = Hook().step
    """,
    "generators and counters": """
        own = [random.Random(1), np.random.RandomState(1), np.random.default_rng(1), itertools.count(5, 2)]
        def step():
            return own[0].gauss(0, 1), own[1].randn(), own[2].random(), next(own[3])
    """,
    "new generators and counters": """
        own = None
        def step():
            global own
            own = own or [random.Random(1), np.random.RandomState(1), np.random.default_rng(1), itertools.count(5)]
            return own[0].gauss(0, 1), own[1].randn(), own[2].random(), next(own[3])
    """,
    "closures and defaults": """
        def make():
            count = 0
            def step(seen=[]):
                nonlocal count
                count += 1
                seen.append(count)
                return count, list(seen)
            return step
        step = functools.partial(make())
    """,
    "slots and new objects": """
        class Phase(enum.Enum):
            EARLY, LATE = 1, 2
        Pair = collections.namedtuple("Pair", "a b")
        @dataclasses.dataclass(frozen=True, slots=True)
        class Best:
            loss: float
            earlier: object
        class Slots:
            __slots__ = ("best", "notes")
        kept, space = Slots(), types.SimpleNamespace(n=0)
        def step():
            space.n += 1
            kept.best = Best(space.n, getattr(kept, "best", None))
            before = repr(getattr(kept, "notes", None))
            kept.notes = [Phase.LATE, Pair(1, {space.n}), datetime.timedelta(space.n), collections.Counter("aab"),
                          types.SimpleNamespace(at=datetime.datetime(2020, 1, space.n)), np.array([b"a"], object)]
            return repr(kept.best), before
    """,
    "aliases": """
        params = {"rates": np.ones(3)}
        rates = params["rates"]
        def step():
            rates[0] *= 2
            params.setdefault("again", params.setdefault("history", [])).append(params["rates"][0])
            params["itself"] = params
            return list(params["history"]), params["itself"] is params
    """,
    "the order of a dict": """
        cache, plain = collections.OrderedDict(a=1, b=2, c=3, d=4), dict.fromkeys(range(5))
        def step():
            cache.move_to_end(next(iter(cache)))
            plain[first] = plain.pop(first := next(iter(plain)))
            return list(cache), list(plain)
    """,
    "functions as values": """
        class Schedule:
            def __init__(self):
                self.phase, self.counts = self.early, None
            def early(self):
                self.phase, start = self.late, 7
                self.counts = collections.defaultdict(lambda: start)
            def late(self):
                self.counts[len(self.counts)] += 1
                return dict(self.counts)
        schedule = Schedule()
        def step():
            return schedule.phase()
    """,
}


@pytest.mark.parametrize("steps_before_applying", [0, 1])
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_second_launch_continues_as_the_first_would(carry, name, steps_before_applying):
    first, second, _ = carry(SCRIPTS[name], steps_before_applying)
    assert [second.step() for _ in range(2)] == [first.step() for _ in range(2)]


def test_what_only_this_launch_has_changed_goes_back():
    params = {"rate": 1.0, "seen": [1], "weights": np.zeros(2)}
    state = PythonState({"params": params})
    params.update(rate=2.0, extra=3)
    params["seen"].append(2)
    params["weights"] += 1
    state.apply({})
    assert repr(params) == repr({"rate": 1.0, "seen": [1], "weights": np.zeros(2)})


@pytest.mark.parametrize(
    "shuffle",
    [
        "rng.shuffle(images); rng.shuffle(examples)",
        "images, examples = images[rng.permutation(5000)], [examples[i] for i in rng.permutation(5000)]",
        "images[rng.randint(5000)] = -1; examples.append(examples.pop(0) + ('again',))",
    ],
)
def test_large_data_that_is_shuffled_is_restored_from_few_bytes(carry, shuffle):
    first, second, size = carry(f"""
        rng = np.random.RandomState(0)
        images, examples = rng.rand(5000, 301).astype("f4"), [("word" * 50, [i]) for i in range(5000)]
        def step():
            global images, examples
            {shuffle}
    """)
    assert np.array_equal(first.images, second.images)
    assert first.examples == second.examples
    assert size < 100_000


@pytest.mark.parametrize(
    ("made", "use"),
    [
        ("(i for i in range(9))", "next(thing)"),
        ("(0 for _ in [1, 2, 3] for _ in range(9))", "next(thing)"),
        ("iter([1, 2, 3])", "next(thing)"),
        ("enumerate(zip(range(9), 'abc'))", "next(thing)"),
        ("itertools.cycle([1, 1, 1])", "next(thing)"),
        ("itertools.islice(itertools.repeat(1), 9)", "next(thing)"),
        ("open(np.__file__)", "thing.readline()"),
        ("[]", "thing.append(iter([1]))"),
        ("{}", "thing['a'] = [memoryview(b'')]"),
        ("[types.SimpleNamespace(weight=1) for _ in range(5000)]", "thing[1234].weight += 1"),
        ("np.zeros(2**24 + 1, 'f4')", "thing[5] += 1"),
        ("__import__('pandas').DataFrame({'a': range(999), 'b': 'x'})", "thing.loc[5, 'b'] += 'y'"),
    ],
)
def test_what_cannot_be_saved_is_named_once_it_changes(launch, made, use):
    script = launch(f"thing = {made}\ndef step(): {use}")
    for _ in range(2):
        state = PythonState({"step": script.step})
        assert (state.changes(), state.unsaved) == ({}, [])
        script.step()
        plain_data.encode(state.changes())
        assert any(reason.startswith("script.thing") for reason in state.unsaved)


def test_data_that_differs_in_the_second_launch_is_named():
    def shuffled_state(offset):
        data = [np.arange(40_000.0).reshape(-1, 8) + offset, [str(i + offset) for i in range(1000)]]
        state = PythonState({"data": data})
        data[0][:], data[1][:] = data[0][::-1].copy(), data[1][::-1]
        return state

    second = shuffled_state(1)
    second.apply(shuffled_state(0).changes())
    assert sorted(reason.split()[0] for reason in second.unsaved) == ["data[0]", "data[1]"]


def test_objects_that_are_set_apart_are_not_entered():
    counter, other = itertools.count(), []
    state = PythonState({"both": lambda: (counter, other)}, apart_from=[counter])
    next(counter)
    assert state.changes() == {}


def test_the_digest_of_data_follows_its_content(launch):
    source = """
        x, words, small = np.arange(1000.0), [("a", i) for i in range(1000)], [1]
        def input_fn():
            return x, words, small
    """
    first, second = launch(source), launch(source)
    expected = data_digest({"input_fn": first.input_fn})
    assert expected.keys() == {"script.x", "script.words"}
    assert data_digest({"input_fn": second.input_fn}) == expected
    second.x[500], second.words[500] = 0, ("b", 500)
    assert not data_digest({"input_fn": second.input_fn}).items() & expected.items()


@pytest.mark.parametrize("make", ["random.Random", "np.random.RandomState", "np.random.default_rng"])
def test_the_digest_of_generators_follows_their_seeds(launch, make):
    def digest(seed):
        return generator_digest({"input_fn": launch(f"rng = {make}({seed})\ndef input_fn(): rng.random()").input_fn})

    assert digest(1) == digest(1) != digest(2)


@pytest.mark.slow
def test_tensorflow_s_hooks_are_carried_over_and_its_other_objects_stay(launch, tmp_path):
    source = """
        import tensorflow as tf
        from absl import flags
        train = tf.compat.v1.train
        FLAGS = flags.FlagValues()
        flags.DEFINE_float("rate", 1.0, "", flag_values=FLAGS)
        FLAGS.mark_as_parsed()
        class Switch(train.SessionRunHook):
            def begin(self):
                self.step, self.log, self.lock = train.get_global_step(), logging.getLogger("a"), threading.Lock()
                self.first, self.second, self.seen = tf.constant(1), tf.constant(2), []
                self.fetch = self.first
            def after_create_session(self, session, coord):
                self.session, self.mixed = session, {"step": session.graph.get_operations()[0], "count": 0}
            def before_run(self, context):
                return train.SessionRunArgs(self.fetch)
            def after_run(self, context, values):
                self.seen.append(values.results)
                self.mixed["count"] += 1
                self.fetch = self.second
                FLAGS.rate /= 2
    """

    def run(changes, most_steps):
        script = launch(source)
        train = script.train
        with script.tf.Graph().as_default():
            step = train.get_or_create_global_step()
            increment = step.assign_add(1)
            switch, stop = script.Switch(), train.StopAtStepHook(num_steps=5)
            others = [train.LoggingTensorHook([step], every_n_iter=2), train.StepCounterHook(2, None, str(tmp_path))]
            states = []

            class Baseline(train.SessionRunHook):
                def begin(self):
                    states.append(PythonState({"hooks": [switch, stop, *others]}))

            with train.MonitoredSession(hooks=[switch, stop, *others, Baseline()]) as session:
                if changes:
                    stop._last_step = None
                    states[0].apply(plain_data.decode(changes))
                    assert stop._last_step == 5
                for _ in range(most_steps):
                    session.run([increment, switch.mixed["step"]])
                changes = plain_data.encode(states[0].changes())
            assert states[0].unsaved == []
            return changes, (switch.seen, switch.mixed["count"], script.FLAGS.rate, others[0]._iter_count)

    assert run(run(None, 2)[0], 2)[1] == ([1, 2, 2, 2], 4, 1 / 16, 4)
