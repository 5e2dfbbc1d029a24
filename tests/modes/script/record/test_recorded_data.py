"""What counts as a script's data, and as the same data."""

import gzip
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import history

from estimator_harness.modes.script.record.data import digests, opened_files
from estimator_harness.modes.script.record.refusal import ResumeRefused

v1 = tf.compat.v1
Dataset = tf.data.Dataset


def put(name, text="1\n2\n"):
    """Writes a file as a user would have, some time before the launch."""
    opened_files.opened.on_written = None
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    os.utime(name, (time.time() - 60,) * 2)


def lines(name="data/a.txt"):
    return lambda: tf.data.TextLineDataset(name)


def in_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def vocabulary():
    return tf.lookup.TextFileInitializer("data/a.txt", tf.string, -2, tf.int64, -1)


READERS = {
    "name": lines(),
    "pattern": lambda: Dataset.list_files("data/*.txt").interleave(tf.data.TextLineDataset),
    "one-shot iterator": lambda: v1.data.make_one_shot_iterator(lines()()).get_next(),
    "names in a map": lambda: Dataset.from_tensor_slices(["data/a.txt", "data/b.txt"]).map(tf.io.read_file),
    "name in a function": lambda: Dataset.range(2).flat_map(lambda _: lines()()),
    "joined names": lambda: Dataset.from_tensors("a.txt").map(lambda n: "data/" + n).map(tf.io.read_file),
    "queue": lambda: v1.TextLineReader().read(v1.train.string_input_producer(["data/a.txt"])),
    "vocabulary": lambda: tf.lookup.StaticHashTable(vocabulary(), -1),
    "NumPy": lambda: np.loadtxt("data/a.txt"),
    "gfile": lambda: tf.io.gfile.GFile("data/a.txt").read(),
}


@pytest.mark.parametrize("input_fn", READERS.values(), ids=READERS)
def test_touched_data_is_the_same_and_edited_data_is_refused(launched, run, input_fn):
    put("data/a.txt"), put("data/b.txt", "3\n")
    launched().train(input_fn, to=5)
    put("data/a.txt")
    launched().train(input_fn)
    put("data/a.txt", "1\n3\n")
    with pytest.raises(ResumeRefused, match=r"its data has changed: \S+a\.txt\..*\n .* run train\.py"):
        launched().train(input_fn)
    assert [start["guarantee"] for start in history(run)] == [None, "exact"]


def test_other_data_is_let_through_on_request_or_after_the_end(launched, run):
    put("data/a.txt")
    launched().train(lines(), to=5)
    put("data/a.txt", "3\n")
    process = launched(allow_changes=True).train(lines(), to=7)
    process.finish()
    put("data/a.txt", "4\n")
    launched(is_unfinished=False).train(lines())
    assert process.launch.has_other_data
    assert [(s["guarantee"], s["changes"][0]["flag"]) for s in history(run)[1:]] == [("weights only", "data")] * 2


@pytest.mark.parametrize("count", [2, 40])
def test_moved_files_are_the_same_and_an_added_one_is_not(launched, run, count):
    def train(folder, to=None):
        launched().train(
            lambda: Dataset.list_files(f"{folder}/*").flat_map(tf.data.TextLineDataset), {"in": folder}, to=to
        )

    for number in range(count):
        put(f"data/part-{number}", str(number))
    train("data", to=5)
    shutil.move("data", "moved")
    train("moved")
    assert history(run)[-1]["guarantee"] == "exact"
    put("moved/part-99")
    with pytest.raises(ResumeRefused):
        train("moved")


def test_records_that_the_script_writes_again_are_the_same(launched, run):
    def train(names, value=1, to=None):
        process, feature = launched(), tf.train.Feature(int64_list={"value": [value]})
        run.mkdir(exist_ok=True)
        with tf.io.TFRecordWriter(str(run / "train.tf_record")) as writer:
            # The features of two joined messages make one example, in this order.
            writer.write(
                b"".join(tf.train.Example(features={"feature": {n: feature}}).SerializeToString() for n in names)
            )
        process.train(lambda: tf.data.TFRecordDataset(str(run / "train.tf_record")), to=to)

    train("ab", to=5)
    train("ba")
    assert history(run)[-1]["guarantee"] == "exact"
    with pytest.raises(ResumeRefused):
        train("ab", value=2)


def test_each_call_may_read_its_own_files(launched, run):
    def second_call():
        process = launched()
        process.pass_over()
        process.train(lines("data/b.txt"))

    put("data/a.txt"), put("data/b.txt", "3\n")
    launched().train(lines(), to=5)
    second_call()
    assert history(run)[-1]["guarantee"] == "exact"
    put("data/a.txt", "4\n")
    with pytest.raises(ResumeRefused, match=r"a\.txt"):
        second_call()


def test_the_evaluation_s_data_is_compared_before_training_goes_on(launched):
    put("data/a.txt"), put("data/dev.txt")
    launched().train(lines(), to=5).evaluate(lines("data/dev.txt"))
    put("data/dev.txt", "3\n")
    with pytest.raises(ResumeRefused, match=r"dev\.txt"):
        launched().train(lines())


@pytest.mark.parametrize("edited", [0, 39])
def test_files_that_a_running_generator_opens_count(launched, run, edited):
    for number in range(40):
        put(f"data/{number}.txt")
    launched().train(to=5)
    in_a_thread(lambda: [Path(f"data/{number}.txt").read_text() for number in range(40)])
    launched().train()
    assert history(run)[-1]["guarantee"] == "exact"
    put(f"data/{edited}.txt", "3\n")
    with pytest.raises(ResumeRefused):
        launched().train()


def test_a_script_s_own_cache_and_notes_are_no_change_of_data(launched, run):
    def script(to=None):
        process = launched()
        Path("notes.txt").write_text(Path("notes.txt").read_text() + "launched\n")
        if Path("cache.txt").exists():
            Path("cache.txt").read_text()
        else:
            Path("cache.txt").write_text(Path("data/a.txt").read_text() * 2)
        process.train(to=to)

    put("data/a.txt"), put("notes.txt")
    script(to=5)
    script()
    assert history(run)[-1]["guarantee"] == "exact"


def test_other_arrays_are_refused(launched, run):
    def train(last, to=None):
        values = np.array([0.0] * 9999 + [last])
        launched().train(lambda: Dataset.from_generator(lambda: iter(values), tf.float64), to=to)

    train(1, to=5)
    train(1)
    with pytest.raises(ResumeRefused, match="arrays in memory"):
        train(2)


def test_data_that_is_too_large_to_read_is_exact_only_if_untouched(launched, run):
    put("data/a.txt")
    os.truncate("data/a.txt", 2**40)
    os.utime("data/a.txt", (1e9, 1e9))
    launched().train(lines(), to=5)
    launched().train(lines())
    os.utime("data/a.txt", (1.1e9, 1.1e9))
    launched().train(lines())
    assert [start["guarantee"] for start in history(run)] == [None, "exact", "same data"]


def test_data_that_cannot_be_read_leaves_a_record_that_is_not_exact(launched, run, monkeypatch):
    put("data/a.txt")
    with monkeypatch.context() as patch:
        patch.setattr(digests, "digests_of", lambda paths: Path("data").read_bytes())
        launched().train(lines(), to=5)
    launched().train(lines())
    assert [(start["seed"], start["guarantee"]) for start in history(run)] == [(1, None), (1, "same data")]


def test_files_at_a_url_are_named_as_not_compared(launched, capsys):
    launched().train(lines("ram://data/a.txt"))
    assert "taken on trust" in capsys.readouterr().err


def test_a_gzip_file_s_time_is_not_its_content(tmp_path):
    for name, text, when in ("a", b"1", 1), ("b", b"1", 2), ("c", b"2", 1):
        (tmp_path / name).write_bytes(gzip.compress(text, mtime=when))
    first, second, third = digests.digests_of(str(tmp_path / name) for name in "abc").values()
    assert first == second != third
