"""`prepare brats`, and the records that it and the original write."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from support import reference_arrays as reference
from support.command_line import cli, contents, refusal
from support.tiny_volumes import save, voxels_of, write_patient, write_patients

from unet3d.unet import inference, records
from unet3d.unet.metric_names import BRATS_CLASSES
from unet3d.unet.workload import build
from unet3d.volumes.cases import Fold


def features_in(path):
    return [tf.train.Example.FromString(each.numpy()).features.feature for each in tf.data.TFRecordDataset(str(path))]


def write_record(path, image, labels, mean, stdev):
    """Writes a record as NVIDIA's converter does."""
    features = {key: {"bytes_list": {"value": [array.tobytes()]}} for key, array in (("X", image), ("Y", labels))}
    features |= {key: {"float_list": {"value": values}} for key, values in (("mean", mean), ("stdev", stdev))}
    features = {key: tf.train.Feature(**value) for key, value in features.items()}
    with tf.io.TFRecordWriter(str(path)) as writer:
        writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
    return path


@pytest.mark.slow
def test_a_patient_becomes_the_specified_record(tmp_path):
    patient, empty = tmp_path / "raw" / "P", np.zeros((240, 240, 155), np.uint8)
    values = {
        "t1": [100, 500, 850, 1000],
        "t1ce": [0, 0, 0, 0],
        "t2": [100.9, 1000, 34000, 40000],
        "flair": [-5, 1, 1, 1],
    }
    for part, row in {**values, "seg": [1, 2, 4, 0]}.items():
        voxels = empty.astype(np.float32 if part == "t2" else np.int16)
        voxels[3, 10:14, 7] = row
        save(patient / f"P_{part}.nii", voxels)
    done = cli("prepare", "brats", "-i", patient.parent, "-o", tmp_path / "out", "--single_data_dir")
    assert "t1ce has no voxel of 1 or more" in done.stderr

    path = tmp_path / "out" / "volume-0.tfrecord"
    assert path.stat().st_size == 44_640_128 + 24  # The original's record, and the orientation.
    (record,) = features_in(path)
    image = np.frombuffer(record["X"].bytes_list.value[0], np.uint8).reshape(240, 240, 155, 4)
    labels = np.frombuffer(record["Y"].bytes_list.value[0], np.uint8).reshape(240, 240, 155)
    assert image[10:14, 3, 7].T.tolist() == [[30, 150, 255, 255], [0, 0, 0, 0], [0, 7, 255, 255], [0, 255, 255, 255]]
    assert (labels[10:14, 3, 7].tolist(), np.count_nonzero(labels)) == ([1, 2, 3, 0], 3)
    assert list(record["mean"].float_list.value) == pytest.approx([172.5, 0, np.mean([7, 255, 255]), 255])
    assert record["stdev"].float_list.value[:2] == pytest.approx([np.std([30, 150, 255, 255]), 1])


def test_an_original_record_is_z_scored_and_evaluated_in_one_piece(tmp_path):
    image, labels = np.zeros((240, 240, 155, 4), np.uint8), np.zeros((240, 240, 155), np.uint8)
    image[8, 231, 154], labels[8, 231, 154], labels[7, 100, 100] = [30, 0, 10, 0], 2, 1
    path = write_record(tmp_path / "v.tfrecords", image, labels, [10, np.nan, 20, 5], [4, np.nan, 5, 1])
    (cases,), _ = records.cases_by_file([path])

    def predict(batch):
        assert batch.shape == (1, 224, 224, 160, 4)
        assert (batch[0, 0, 223, 154].tolist(), np.count_nonzero(batch)) == ([5, 0, -2, 0], 2)
        logits = np.zeros_like(batch)
        logits[0, 0, 223, 154:156, 2] = 1  # The second voxel lies in the padding, where only the original counts it.
        return logits

    facts = {"n_class": 4, "class_names": BRATS_CLASSES, "preprocessing": "brats", "cases": Fold([], cases), "step": 0}
    params = reference.params_of(build(), **facts, model_dir=str(tmp_path), trained_on={})
    scores = inference.evaluate(predict, params)
    assert (scores["tumor_core"], scores["peritumoral_edema"]) == (0, 1)  # The first lies outside the view.
    assert scores["original_dice"] == pytest.approx([0, 2 / 3, 0, 2 / 3])
    inference.write_predictions(predict, params)
    mask = np.load(tmp_path / "vol_0.npy")
    assert (mask.dtype, mask.shape, mask.sum()) == (np.int8, (224, 224, 160), 4)


def test_patients_are_shuffled_by_the_seed_and_old_records_are_kept(tmp_path):
    raw, out = write_patients(tmp_path / "raw", 5), tmp_path / "out"
    (raw / "HGG" / "._P0").write_bytes(b"\0\5\26\7")
    words = ["prepare", "brats", "--input_dir", raw, "--output_dir", out, "--vol_per_file", "2"]
    lines = cli(*words, "-v").stdout.splitlines()
    order = [name for line in lines for name in line.split()[2:]]
    assert sorted(order) == [f"P{number}" for number in range(5)]
    assert order != ["P0", "P2", "P4", "P1", "P3"]  # As they lie in HGG/ and LGG/.
    assert [len(features_in(out / f"volume-{number}.tfrecord")) for number in range(3)] == [2, 2, 1]

    first = contents(out)
    assert "--force" in refusal(*words, "--seed=1")
    assert contents(out) == first
    cli(*words, "--force")
    assert contents(out) == first
    assert cli(*words, "--force", "--vol_per_file=5", "--seed=1", "-v").stdout.split()[2:] != order
    assert list(contents(out)) == ["volume-0.tfrecord"]


def test_all_bad_patients_are_listed_before_anything_is_written(tmp_path):
    raw, out = write_patients(tmp_path / "raw", 4), tmp_path / "out"
    (raw / "HGG/P0/P0_t2.nii.gz").unlink()
    save(raw / "LGG/P1/P1_seg.nii.gz", voxels_of(raw / "LGG/P1/P1_seg.nii.gz") + 3)
    save(raw / "HGG/P2/P2_flair.nii.gz", np.ones((3, 3, 3), np.int16))
    message = refusal("prepare", "brats", "-i", raw, "-o", out)
    for problem in ("P0_t2.nii.gz cannot be read", "P1_seg.nii.gz has the label(s) 5, 7", "has the shape 3x3x3"):
        assert problem in message
    assert not out.exists()
    shutil.rmtree(raw / "LGG")
    assert "no LGG folder" in refusal("prepare", "brats", "-i", raw, "-o", out)


def test_all_bad_record_files_are_listed_before_training(tmp_path, run):
    write_patient(tmp_path / "raw" / "P", 0)
    cli("prepare", "brats", "-i", tmp_path / "raw", "-o", tmp_path, "--single_data_dir")
    (tmp_path / "cut.tfrecord").write_bytes((tmp_path / "volume-0.tfrecord").read_bytes()[:-9])
    write_record(tmp_path / "small.tfrecord", np.zeros(8, np.uint8), np.zeros(2, np.uint8), [0] * 4, [1] * 4)
    message = refusal("unet3d", "--exec_mode=train", f"--data_dir={tmp_path}", f"--model_dir={run}")
    assert "cut.tfrecord, record 1, cannot be read: the file is cut short" in message
    assert "small.tfrecord, record 1, cannot be read: X and Y have 8 and 2 bytes" in message
    assert not run.exists()
