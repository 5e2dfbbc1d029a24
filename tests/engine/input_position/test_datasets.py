"""A dataset continues exactly where it was captured."""

import shutil

import pytest
import tensorflow.compat.v1 as tf
from support.watched_inputs import check_resumes, is_saved, launch

from estimator_harness.engine.core.input_position import state_size

Dataset, experimental = tf.data.Dataset, tf.data.experimental


def next_of(dataset):
    return tf.data.make_one_shot_iterator(dataset).get_next()


def noisy(number):
    return tf.cast(number, tf.float32) + tf.random.uniform([])


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setattr(state_size, "_UNNOTICED_SECONDS", 1000)


@pytest.fixture
def texts(tmp_path):
    (folder := tmp_path / "texts").mkdir()
    for file in "abc":
        (folder / file).write_text("".join(f"{file}{line}\n" for line in range(3)))
    return folder


def lines_of(folder):
    files = Dataset.list_files(f"{folder}/*")
    lines = files.interleave(tf.data.TextLineDataset, 2, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
    return lines.shuffle(20).repeat().batch(2)


@pytest.mark.parametrize(
    "input_fn",
    [
        lambda: Dataset.range(7).shuffle(4).repeat().batch(2),
        lambda: next_of(Dataset.range(7).map(noisy, 4).shuffle(7).batch(2).repeat()),
        lambda: Dataset.range(7).shuffle(7).map(noisy).cache().shuffle(3).batch(2).repeat(),
    ],
    ids=["returned", "one_shot", "cached"],
)
def test_a_saved_dataset_continues_in_a_later_epoch(input_fn):
    _, places = check_resumes(input_fn, [10], 20)
    assert is_saved(places[0])


def test_a_shuffle_that_has_run_dry_keeps_its_epoch_and_the_stock_order():
    def input_fn():
        return Dataset.range(10).shuffle(10, seed=3).batch(2).shuffle(20, seed=4).map(tf.negative).repeat()

    batches, places = check_resumes(input_fn, [12], 24)
    with tf.Graph().as_default(), tf.Session() as session:
        stock = next_of(input_fn())
        assert batches == [session.run(stock).tolist() for _ in batches]
    assert is_saved(places[0])


def test_moved_files_are_read_forward(texts):
    with launch(lambda: lines_of(texts)) as first:
        first.take(6)
        place, rest = first.capture(), first.take(9)
    moved = shutil.move(texts, texts.with_name("moved"))
    with launch(lambda: lines_of(moved), place) as second:
        assert is_saved(place) and not second.position.fits(place)
        assert second.take(9) == rest


def test_sloppy_stages_keep_their_order():
    def slow_at_first(number):
        return (
            Dataset.range(tf.cast(number < 1, tf.int64) * 20_000 + 1)
            .map(lambda _: number)
            .batch(30_000)
            .map(tf.reduce_max)
        )

    with launch(lambda: Dataset.range(4).apply(experimental.parallel_interleave(slow_at_first, 4, sloppy=True))) as run:
        assert run.take() == [0, 1, 2, 3]


def test_a_state_over_the_limit_is_read_forward_across_two_resumes(monkeypatch):
    monkeypatch.setattr(state_size, "MAX_BYTES", 100)

    def input_fn():
        iterator = tf.data.make_one_shot_iterator(Dataset.range(50).shuffle(50).repeat())
        return iterator.get_next(), iterator.get_next(), next_of(Dataset.range(4).repeat())

    batches, [place] = check_resumes(input_fn, [3], 12)
    assert not any(each["saved"] for each in place["iterators"].values())
    with launch(input_fn, place) as second:
        second.take(4)
        place = second.capture()
    with launch(input_fn, place) as third:
        assert third.take(5) == batches[7:]


def test_a_slow_state_is_reused_and_the_rest_is_read_forward(monkeypatch):
    monkeypatch.setattr(state_size, "_UNNOTICED_SECONDS", 0)
    monkeypatch.setattr(state_size, "MAX_SHARE_OF_TIME", 1e-9)
    _, places = check_resumes(lambda: Dataset.range(9).shuffle(9).repeat(), [2, 11], 15)
    assert [is_saved(place) for place in places] == [True, False]
    assert [each["saved"]["taken"] for each in places[1]["iterators"].values()] == [2]


def test_an_iterator_behind_a_handle_continues_after_it_was_initialized_again():
    def input_fn():
        iterator = tf.data.Iterator.from_structure(tf.int64, [])
        for dataset in (Dataset.range(9), Dataset.from_generator(lambda: range(20, 29), tf.int64, [])):
            tf.add_to_collection("starts", iterator.make_initializer(dataset))
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, tf.get_collection("starts")[0])
        return tf.data.Iterator.from_string_handle(iterator.string_handle(), tf.int64, []).get_next()

    with launch(input_fn) as first:
        first.take(5)
        first.session.run(tf.get_collection("starts")[1])
        first.take(2)
        place = first.capture()
    with launch(input_fn, place) as second:
        assert second.take(2) == [22, 23]


def test_the_lock_of_a_killed_launch_does_not_block_a_file_cache(tmp_path):
    for name in ("cache_0.lockfile", "cache.writer"):
        (tmp_path / name).touch()
    _, places = check_resumes(lambda: Dataset.range(20).map(noisy).cache(f"{tmp_path}/cache").repeat(), [2, 45], 50)
    assert [is_saved(place) for place in places] == [False, True]


def test_the_lock_of_an_unknown_writer_is_left_alone(tmp_path):
    (tmp_path / "cache_0.lockfile").touch()
    with launch(lambda: Dataset.range(9).cache(f"{tmp_path}/cache")) as run:
        assert not (tmp_path / "cache.writer").exists()
        with pytest.raises(tf.errors.AlreadyExistsError):
            run.take(1)


def test_a_dataset_that_reads_the_step_is_named():
    def input_fn():
        step = tf.train.get_or_create_global_step()
        return Dataset.range(9).map(lambda number: number + step)

    with launch(input_fn) as run:
        assert run.position.unrepeatable == ["the input reads the variable global_step, which changes during training"]
