"""The clock and its like are named where they can reach training, and not where they only reach messages."""

import runpy
import textwrap

import pytest

from estimator_harness.engine.core.python_state.sources import names_used, unrepeatable_sources
from estimator_harness.hardware import generator_routing, seeding

IMPORTS = """
import datetime, logging, multiprocessing, os, random, subprocess, threading, time, uuid
from time import perf_counter as tick
import numpy as np
"""


@pytest.fixture
def root_of(tmp_path):
    def load(source):
        (path := tmp_path / "script.py").write_text(IMPORTS + textwrap.dedent(source))
        return runpy.run_path(str(path))["root"]

    return load


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ("def root(): np.random.seed(int(time.time()))", "the clock"),
        ("def root():\n a = tick()\n b = [a * 2]\n yield b[0]", "the clock"),
        ("def now(): return datetime.datetime.now().second\ndef root(): return now() + 1", "the clock"),
        ("def use(a, b): random.seed(b)\ndef root(): use(1, time.time())", "the clock"),
        ("def fill(out): out.append(time.time())\ndef root():\n a = []\n fill(a)\n return a", "the clock"),
        ("SEED = int(time.time())\ndef root(): return np.random.RandomState(SEED).rand()", "the clock"),
        ("def root():\n import time as t\n while t.time() % 2 < 1: yield 1", "the clock"),
        ("root = lambda: np.log(time.time())", "the clock"),
        ("exec('def root(): return time.time()')", "the clock"),
        (
            """
            class Budget:
                def begin(self): self.start = time.time()
                def after_run(self, context):
                    if self.start + 60 < 5: context.request_stop()
            root = Budget()
            """,
            "the clock",
        ),
        ("def root(): return os.urandom(4)", "the system's randomness"),
        ("def root(): return uuid.uuid4().int", "the system's randomness"),
        ("rng = random.SystemRandom()\ndef root(): return rng.random()", "the system's randomness"),
        ("def root(): threading.Thread(target=print).start()", "threads"),
        ("import queue\nbatches = queue.Queue()\ndef root(): yield batches.get()", "threads"),
        ("class A:\n def load(self): multiprocessing.Pool(2)\ndef root(): A().load()", "other processes"),
        ("def root(): return subprocess.check_output(['ls'])", "other processes"),
    ],
)
def test_a_source_that_reaches_training_is_named(root_of, source, what):
    reasons = unrepeatable_sources([root_of(source)])
    assert reasons
    assert all(reason.endswith(f" uses {what}") for reason in reasons)


@pytest.mark.parametrize(
    "source",
    [
        "def root():\n start = time.time()\n yield 1\n print('%.1f s' % (time.time() - start))",
        "def log(step, text): logging.info(f'{datetime.datetime.now()} {text}')\ndef root(x): log(x, tick()); return x",
        "START = time.time()\ndef age(): return time.time() - START\ndef root(): print(round(age())); return 1",
        "def root(): time.sleep(1); return multiprocessing.cpu_count(), threading.Lock(), np.random.rand()",
        "class A:\n def fetch(self): subprocess.run([])\n def load(self): return 1\ndef root(): return A().load()",
        """
        class Speed:
            def begin(self): self.last, self.times, self.step = time.time(), [], 0
            def before_run(self): return self.step
            def after_run(self):
                now = time.time()
                self.times.append(now - self.last)
                if self.last is not None and now - self.last > 10:
                    logging.info("%d: %f", self.step, np.mean(self.times))
                    self.last = now
        root = Speed()
        """,
    ],
)
def test_a_time_that_only_reaches_messages_is_not_named(root_of, source):
    assert unrepeatable_sources([root_of(source)]) == []


@pytest.mark.parametrize(("result", "reasons"), [("0", []), ("notes.time", ["root uses the clock"])])
def test_the_clock_in_a_hook_that_a_model_makes_counts_only_if_the_model_reads_it(root_of, result, reasons):
    root = root_of(f"""
        import types, tensorflow as tf
        notes = types.SimpleNamespace()
        class Timing(tf.compat.v1.train.SessionRunHook):
            def after_run(self, context, values):
                notes.time = time.time()
                context.show(notes.time)
        def root(): return Timing(), {result}
        """)
    assert unrepeatable_sources([root], without_hooks=True) == reasons


def test_a_function_that_kept_the_original_global_generator_is_named():
    seeding.own_generators(0)
    (reason,) = unrepeatable_sources([lambda draw=generator_routing.shared.python.random: draw()])
    assert "global generator" in reason


def test_the_names_of_helpers_and_keywords_are_found(root_of):
    root = root_of("def helper(): dict(every_secs=1)\ndef unused(): os.getcwd()\ndef root(a): a.stop(helper)")
    assert {"stop", "every_secs"} <= names_used([root])
    assert "getcwd" not in names_used([root])
