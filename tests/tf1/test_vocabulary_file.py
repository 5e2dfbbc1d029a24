import pickle

import pytest

from estimator_harness.tf1.contrib.learn.text import VocabularyProcessor

OLD_MODULE = b"tensorflow.contrib.learn.python.learn.preprocessing.text"


@pytest.mark.parametrize("protocol", [0, 2, 3])
def test_a_vocabulary_with_the_old_module_names_loads(tmp_path, protocol):
    pickled = pickle.dumps(VocabularyProcessor(3).fit(["a b"]), protocol)
    (tmp_path / "vocab").write_bytes(pickled.replace(VocabularyProcessor.__module__.encode(), OLD_MODULE))

    [ids] = VocabularyProcessor.restore(tmp_path / "vocab").transform(["b c a"])

    assert ids.tolist() == [2, 0, 1]


def test_loading_runs_nothing_that_the_file_names(tmp_path):
    (tmp_path / "vocab").write_text(f"cos\nmkdir\n(V{tmp_path}/made\ntR.")

    with pytest.raises(pickle.UnpicklingError, match=r"asks to run os\.mkdir"):
        VocabularyProcessor.restore(tmp_path / "vocab")
    assert not (tmp_path / "made").exists()


def test_a_tokenizer_must_be_a_function_of_the_script(tmp_path):
    VocabularyProcessor(3, tokenizer_fn=print).save(tmp_path / "vocab")

    with pytest.raises(pickle.UnpicklingError, match=r"builtins\.print, is not a function that the script has"):
        VocabularyProcessor.restore(tmp_path / "vocab")
