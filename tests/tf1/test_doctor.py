"""`doctor PATH`. In the samples, a comment `# !` marks each line that must be reported, and no other may be."""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest
from support.command_line import ROOT, command, made_once, program

from estimator_harness.base.errors import UsageError
from estimator_harness.tf1.checking.check import check
from estimator_harness.tf1.checking.report import report

# These use TensorFlow, which must not get its 1.x behaviour in the process of the tests. They share one launch.
WITH_TENSORFLOW = {
    "supported": """
        import keras.backend as K, numpy as np, tensorflow as tf, tf_slim
        import tensorflow.contrib.slim.nets
        from tensorflow.contrib.layers.python.layers import layers
        from tensorflow.python.ops import array_ops
        from tensorflow_estimator.python.estimator import estimator
        tf.contrib.cluster_resolver.TPUClusterResolver(tf.flags.FLAGS.tpu)
        print(layers.batch_norm, array_ops.stack, np.float, K.relu, tf_slim.conv2d, estimator.Estimator)
        print(tf.estimator.ModeKeys.TRAIN, tf.contrib.slim.nets.vgg.vgg_16, tf.app.flags.DEFINE_string)
    """,
    "gone": """
        import numpy as np, tensorflow as tf
        from tensorflow.python.ops import no_such_ops  # !
        import tensorflow.contrib.no_such_family  # !
        tf.scalar_summary("loss", no_such_ops.loss)  # !
        tf.estimator.ModeKeys.INFER  # !
        np.alen([])  # !
    """,
    "aliases": """
        from tensorflow.contrib import quantize as q
        from tensorflow.contrib.quantize import *
        from reexporting import contrib
        import reexporting
        rewrite = contrib.quantize.create_training_graph
        q.experimental_create_eval_graph()  # !
        create_eval_graph()  # !
        rewrite()  # !
        reexporting.tf.mul(1, 2)  # !
    """,
    "reexporting": """
        import tensorflow as tf
        contrib = tf.contrib
    """,
    "placeholders": """
        import tensorflow as tf
        from tensorflow.contrib.quantize import create_eval_graph
        isinstance(tf, (int, tf.contrib.cloud.BigtableClient))
        QUANTIZE = False
        if QUANTIZE:
            tf.contrib.quantize.create_training_graph()  # !
        try:
            tf.contrib.cloud.BigtableClient()  # !
        except AttributeError:
            pass
    """,
    "versions": """
        import tensorflow as tf
        from distutils.version import LooseVersion
        major, minor = map(int, tf.__version__.split(".")[:2])
        def is_new():
            return LooseVersion(tf.__version__) >= LooseVersion("1.4")
        if major >= 2 or tf.__version__.startswith("0."):
            tf.only_in_2()
        else:
            tf.mul(1, 2)  # !
        tf.neg(1) if not is_new() else tf.sub(1, 2)  # !
        if my_own_parser(tf.VERSION) < (1, 0):
            tf.pack([])
        if hasattr(tf, "unpack"):
            tf.unpack([])
    """,
    "patched": """
        import tensorflow as tf
        def late():
            return tf.batch_matmul
        tf.batch_matmul = tf.matmul
    """,
}
WITHOUT_TENSORFLOW = {
    "scopes": """
        import os, time
        def parameter(os):
            return os.gone
        def local():
            time = object()
            return lambda: time.gone
        class Holder:
            os = None
            names = [time.gone for time in os.gone]
            def method(self):
                return os.gone  # !
        def early():
            return late.gone  # !
        import json as late
        for time in ():
            time.gone
    """,
    "fallbacks": """
        import contextlib, os, sys
        try:
            import cPickle as pickle
        except ImportError:
            import pickle
        pickle.gone  # !
        try:
            import queue
        except ImportError:
            import Queue
        try:
            import optional_package
        except ImportError:
            optional_package = None
        try:
            import needed_package  # !
        except ImportError:
            sys.exit("Install it.")
        try:
            os.gone  # !
        except OSError:
            os.also_gone  # !
        try:
            text = unicode
        except NameError:
            text = str
        with contextlib.suppress(AttributeError):
            os.maybe
    """,
    "branches": """
        import os, six, sys, typing
        from six.moves import xrange, urllib
        import six.moves.cPickle
        PY2 = sys.version_info[0] == 2
        if PY2 or six.PY2 or sys.version_info.major < 3 or sys.version < "3":
            import urllib2
        elif typing.TYPE_CHECKING:
            import only_for_types
        elif sys.platform == "win32":
            os.startfile
        else:
            import cStringIO  # !
        def text(value):
            if six.PY3:
                return str(value)
            return unicode(value)
        hasattr(os, "gone") and os.gone(xrange(3), urllib.parse)
        isinstance("", basestring)  # !
    """,
    "library": """
        import antigravity, this, unittest.__main__, xml
        from os import gone  # !
        import sklearn.grid_search  # !
        import sklearn.cross_validation, google.protobuf.text_format
        import google.no_such_package  # !
        xml.dom.minidom.parse
    """,
}


@pytest.fixture(autouse=True)
def in_an_empty_repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("PYTHONPATH", "ESTIMATOR_HARNESS_WRAPPER", "ESTIMATOR_HARNESS_STACK"):
        monkeypatch.delenv(name, raising=False)


def write(files, folder=Path()):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)


def doctor(*paths):
    return report(check(paths)).splitlines()


def places(lines):
    return [line.partition(": ")[0] for line in lines if re.match(r"\S+:\d+: ", line)]


def marked(name, source):
    return [f"{name}.py:{number}" for number, line in enumerate(source.splitlines(), 1) if line.endswith("# !")]


@pytest.fixture(scope="session")
def launched(tmp_path_factory):
    def launch(folder):
        write({f"{name}.py": source for name, source in WITH_TENSORFLOW.items()}, folder)
        write({os.fsdecode(b"caf\xe9 [red].py"): "import cv3", "gast.py": "open('ran', 'w')"}, folder)
        return folder, program("doctor", ".", cwd=folder, env={"PYTHONPATH": str(folder)}, status=2)

    return made_once(tmp_path_factory, "doctor", launch)


@pytest.mark.parametrize("name", WITH_TENSORFLOW)
def test_names_of_the_stack(name, launched):
    found = [place for place in places(launched[1].stdout.splitlines()) if place.startswith(f"{name}.py")]
    assert found == marked(name, WITH_TENSORFLOW[name])


def test_the_program_prints_only_its_report_and_imports_nothing_of_the_user(launched):
    folder, done = launched
    assert done.stderr == ""
    assert "caf\\udce9 [red].py:1: The package cv3 is not installed." in done.stdout
    assert "placeholders.py:7: tf.contrib.quantize.create_training_graph is not supported" in done.stdout
    assert "versions.py:11: tf.sub is not in TensorFlow 2." in done.stdout
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("name", WITHOUT_TENSORFLOW)
def test_names_of_python(name, capsys):
    write({f"{name}.py": WITHOUT_TENSORFLOW[name]})
    assert places(doctor(f"{name}.py")) == marked(name, WITHOUT_TENSORFLOW[name])
    assert not {"antigravity", "this", "unittest.__main__"} & sys.modules.keys()
    assert capsys.readouterr().out == ""


def test_clean_code_ends_with_status_0():
    write({"train.py": "import os"})
    assert program("doctor", "train.py").stdout == "Checked 1 file: nothing stands in the way of run --tf1.\n"


def test_a_script_leads_to_the_modules_that_it_imports_and_no_others(monkeypatch):
    gone = "import os\nos.gone"
    script = """
        import os, sys
        sys.path.append(os.path.join(os.path.dirname(os.path.abspath(__file__)), "..", "sibling"))
        import beside, of_sibling, on_the_path
        from package import part
        from package.protos import model_pb2
        try:
            import optional
        except ImportError:
            pass
    """
    write({"app/train.py": script, "app/unused.py": gone, "app/optional.py": "import absent\n" + gone})
    write({"app/beside.py": "import train\nif __name__ == '__main__':\n    import absent"})
    write({"app/package/__init__.py": "", "app/package/part.py": "from .deep import x", "app/package/deep.py": gone})
    write({"app/package/protos/__init__.py": "", "sibling/of_sibling.py": gone, "lib/on_the_path.py": gone})
    monkeypatch.setenv("PYTHONPATH", "lib")
    expected = ["app/package/deep.py:2", "app/train.py:6", "lib/on_the_path.py:2", "sibling/of_sibling.py:2"]
    assert places(doctor("app/train.py")) == expected


def test_a_module_above_the_script_needs_the_path_and_is_no_missing_package():
    write({"models/nets/resnet/main.py": "from nets.common import x", "models/nets/common.py": "import cPickle"})
    assert doctor("models/nets/resnet/main.py") == [
        "models/nets/common.py:1: cPickle is a module of Python 2. Use pickle.",
        "models/nets/resnet/main.py:1: nets is not on the script's path. Run it with PYTHONPATH=models.",
        "Checked 2 files: 1 name that will not work.",
    ]


def test_a_folder_is_read_whole_except_for_environments_and_hidden_folders():
    write({"a/train.py": "import far, nets.vgg", "b/c/far.py": "import absent", "b/nets/vgg.py": ""})
    write(dict.fromkeys(("env/lib/x.py", "env/pyvenv.cfg", ".tox/x.py", "build/lib/x.py"), "import absent"))
    assert places(doctor(".")) == places(doctor(".", "b/c/far.py")) == ["b/c/far.py:1"]


def test_missing_packages_are_named_once_a_file_with_the_command_that_installs_them(monkeypatch):
    write({"train.py": "import sonnet\nimport tensorflow_gan.eval\nfrom sonnet import nets"})
    assert doctor("train.py") == [
        "train.py:1: The package sonnet is not installed. (Also on line 3.)",
        "train.py:2: The package tensorflow_gan is not installed.",
        "Checked 1 file: 2 missing packages.",
        "To install what is missing: pip install dm-sonnet tensorflow-gan",
    ]
    monkeypatch.setenv("ESTIMATOR_HARNESS_WRAPPER", "./run.sh")
    monkeypatch.setenv("ESTIMATOR_HARNESS_STACK", "current")
    assert doctor("train.py")[-1].endswith(": ./run.sh --stack=current add dm-sonnet tensorflow-gan")


def test_files_as_people_save_them():
    fine = {
        "bom.py": b"\xef\xbb\xbfif 1:\r\n\tx = '\\d'\r\n",
        "latin.py": b"# coding: latin-1\nx = '\xe9'\n",
        "sum.py": "x = " + "+".join(["y"] * 900),
        "elif.py": "if y == 0: pass\n" + "elif y == 1: pass\n" * 1500,
    }
    broken = {
        "coding.py": b"# coding: none\n",
        "nested.py": "x = " + "(" * 5000,
        "null.py": b"x\0",
        "old.py": "import absent\nprint 'a'\nprint 'b'",
        "undeclared.py": b"x = '\xe9'",
    }
    write(fine | broken | {"importer.py": "import dangling"})
    Path("loop").symlink_to(".")
    Path("self.py").symlink_to("self.py")
    Path("dangling.py").symlink_to("nowhere")
    os.mkfifo("pipe.py")
    lines = doctor(".")
    assert [place.partition(":")[0] for place in places(lines)] == sorted([*broken, "dangling.py"])
    assert any(line.startswith("old.py:2: This file is written in Python 2") for line in lines)


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent.py", "no file or folder"), ("data", "holds no Python file"), ("data/a.ipynb", "not a Python file")],
)
def test_a_path_without_python_is_refused(path, message):
    write({"data/a.ipynb": "{}"})
    with pytest.raises(UsageError, match=message):
        check([path])


@pytest.mark.slow
def test_the_page_of_names_is_that_of_the_table():
    """Both stacks run this, so the page also holds for both."""
    made = command(sys.executable, "-m", "estimator_harness.tf1.reference_page").stdout
    assert "### tf.contrib.slim" in made
    assert (ROOT / "docs" / "reference" / "tf1-names.md").read_text() == made, "Run the command at its top."
