"""Tests that each label gets the right class name, and each class name the right label."""

import csv
import shutil
import unicodedata

import pytest
from opened_data import data_of, labels_of
from support.command_line import cli, history, tiny_resnet
from support.tiny_data import CLASSES, jpeg, write_shard, write_shards

from estimator_harness import Params, UsageError
from resnet_like.prediction import class_names

BOTH = pytest.mark.parametrize("workload", ["resnet", "efficientnet"])
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "ärger") for form in ("NFC", "NFD"))


def shards_with(folder, labels, names=None):
    folder.mkdir(exist_ok=True)
    for split, start in (("train", 0), ("validation", 100)):
        write_shard(folder / f"{split}-0", [(jpeg(start + i), label) for i, label in enumerate(labels)])
    if names:
        (folder / "classes.txt").write_text("\n".join(names.split()))
    return folder


def names_of(data, split="train"):
    return [data.details["class_names"][label] for label in labels_of(data, split)]


@BOTH
@pytest.mark.parametrize(
    ("labels", "names", "flags", "expected"),
    [
        ([0, 1, 2], "a b c", [], "a b c"),
        ([1, 2, 3], "a b c", [], "a b c"),
        ([2, 3], "a b c", [], "b c"),
        ([1, 2, 3], "background a b c", [], "a b c"),
        ([0, 1], "background a", [], "background a"),
        ([1, 2], "(unused) a b c", [], "a b"),
        ([1, 2], "a b c", ["--first_label=0"], "b c"),
        ([1, 2], "a b c", ["--first_label=1"], "a b"),
    ],
)
def test_names_follow_the_labels_found(tmp_path, workload, labels, names, flags, expected):
    trained = data_of(workload, shards_with(tmp_path, labels, names), *flags)
    assert names_of(trained, "validation") == expected.split()
    (tmp_path / "train-0").unlink()
    evaluated = data_of(workload, tmp_path, "--eval_only", record=trained)
    assert labels_of(evaluated) == labels_of(trained)


@BOTH
@pytest.mark.parametrize(
    ("labels", "content", "message"),
    [
        ([1, 2], b"a\nb\nc", "could name 0 or 1"),
        ([0, 3], b"a\nb\nc", "some have no name"),
        ([0, 2], b"a\n\nc", "Line 2 of"),
        ([0, 1], "Möwe\r\nBär".encode("cp1252"), "Windows-1252"),
    ],
)
def test_a_list_that_does_not_tell_is_refused_by_name(tmp_path, workload, labels, content, message):
    (shards_with(tmp_path, labels) / "classes.txt").write_bytes(content)
    with pytest.raises(UsageError, match=message) as error:
        data_of(workload, tmp_path)
    assert "classes.txt" in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_from_windows_are_read(tmp_path, encoding):
    (shards_with(tmp_path, [0, 1]) / "classes.txt").write_bytes(f"Möwe\r\n{DECOMPOSED}\r\n\r\n".encode(encoding))
    assert data_of("resnet", tmp_path).details["class_names"] == ["Möwe", COMPOSED]


@BOTH
@pytest.mark.parametrize("lines", ["a b c", "background a b c"])
def test_a_label_file_follows_the_recorded_labels(tmp_path, workload, lines):
    trained = data_of(workload, shards_with(tmp_path, [1, 2, 3]))
    (path := tmp_path / "names").write_text("\n".join(lines.split()))
    names = class_names(Params(**trained.facts, trained_on=trained.details, label_file=str(path), first_label=None))
    assert [names[label] for label in labels_of(trained)] == ["a", "b", "c"]


@BOTH
def test_other_shards_are_evaluated_by_their_names(tmp_path, workload):
    trained = data_of(workload, shards_with(tmp_path / "own", [1, 2, 3], "a b c"))
    other = shards_with(tmp_path / "other", [0, 1], "c a")
    assert names_of(data_of(workload, other, "--eval_only", record=trained), "validation") == ["c", "a"]
    with pytest.raises(UsageError, match="names eel, which is not a class"):
        data_of(workload, shards_with(other, [0, 1], "c eel"), "--eval_only", record=trained)


@BOTH
def test_evaluation_folders_are_never_matched_by_sort_order(folders, tmp_path, workload):
    trained, nameless = data_of(workload, folders), data_of(workload, shards_with(tmp_path / "bare", [1, 2, 3, 4]))
    renamed = dict(zip(CLASSES, "zyxw", strict=True))
    for folder in list(folders.glob("*/*")):
        folder.rename(folder.with_name(renamed[folder.name]))
    for record, message in ((trained, "w is not a class that the checkpoint"), (nameless, "labels without names")):
        with pytest.raises(UsageError, match=message):
            data_of(workload, folders, "--eval_only", record=record)
    (tmp_path / "names").write_text("z\ny\nx\nw\n")
    told = data_of(workload, folders, "--eval_only", f"--label_file={tmp_path / 'names'}", record=trained)
    assert told.fingerprints["validation"] == trained.fingerprints["validation"]


def test_two_unicode_forms_are_one_class_and_an_old_run_keeps_its_order(folders):
    (folders / "train/ant").rename(folders / "train" / DECOMPOSED)
    (folders / "validation/ant").rename(folders / "validation" / COMPOSED)
    (folders / "train" / COMPOSED).mkdir()
    (folders / "train" / DECOMPOSED / "0.jpg").rename(folders / "train" / COMPOSED / "0.jpg")
    data = data_of("resnet", folders)
    assert data.details["class_names"] == ["bee", "cat", "dog", COMPOSED]
    assert (names_of(data).count(COMPOSED), names_of(data, "validation").count(COMPOSED)) == (8, 3)

    old = {"class_names": [DECOMPOSED, "bee", "cat", "dog"]}
    for flags in ([], ["--eval_only"]):
        assert labels_of(data_of("resnet", folders, *flags, record=old)) == [0, 0, 0, 1, 1, 1, 2, 2, 3, 3]


def test_an_old_run_with_labels_from_one_predicts_by_the_right_names(folders, tmp_path, capsys):
    data, old = shards_with(tmp_path / "data", [1, 2, 3], "a b c"), {"class_names": ["a", "b", "c"]}
    flags = ["--num_classes=4", f"--predict_dir={folders}"]
    assert data_of("resnet", data, *flags, record=old).facts["class_names"][1:] == ["a", "b", "c"]
    assert labels_of(data_of("resnet", data, "--num_classes=4", "--eval_only", record=old)) == [1, 2, 3]
    data_of("resnet", tmp_path / "gone", *flags, record=old)
    assert "--first_label=1" in capsys.readouterr().err


@pytest.mark.slow
def test_prediction_needs_no_data_writes_no_formula_and_keeps_other_tables(folders, run, tmp_path):
    data = write_shards(tmp_path / "data", first_label=1)
    (data / "classes.txt").write_text("=1+1\nbee\ncat\ndog\n")
    cli(*tiny_resnet(data, run), "--max_train_steps=1")
    assert history(run)[0]["data_details"]["label_range"] == [1, 4]
    shutil.rmtree(data)
    for name in ("ant", "bee"):
        cli("resnet", f"--model_dir={run}", "--predict_dir=.", cwd=folders / "validation" / name)
    (second,) = run.glob("predictions-*.csv")
    first, other = (next(csv.DictReader(path.read_text().splitlines())) for path in (run / "predictions.csv", second))
    assert (first["file"], other["file"]) == ("./0.jpg", "./1.jpg")
    names = {first[f"label_{rank}"]: first[f"class_{rank}"] for rank in range(1, 6)}
    assert names == {"0": "(unused)", "1": "'=1+1", "2": "bee", "3": "cat", "4": "dog"}
    assert "accuracy_top_5" not in (run / "metrics.jsonl").read_text()
