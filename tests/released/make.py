"""Writes the archives in this folder with the code of the release. README.md tells how to run it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from released.archives import COMMANDS, PREPARATIONS, archive_of
from support.tiny_data import write_folders
from support.tiny_efficientnet import TINY
from support.tiny_volumes import AFFINE, cubes, save, write_patients, write_task

STOPPED = 75
NEUTRAL = {
    "cwd": "/home/user/project",
    "host": "localhost",
    "pid": 1,
    "hardware": {"system": "Linux", "cpu": "unknown", "cpu_features": "", "cores": 2},
    "environment": {},
}
KEPT_PACKAGES = ("python", "numpy", "tensorflow")

# The release's command line, which sends itself SIGTERM after its first row of the split in argv[1].
STOPPING = """
import os, signal, socket, sys
from estimator_harness import main
from estimator_harness.runtime.environment import prepare_environment
prepare_environment()
import estimator_harness.config_utils
from estimator_harness.training.trainer import Trainer

split, pass_on = sys.argv.pop(1), Trainer._pass_to_workload
def pass_on_and_stop(trainer, row):
    pass_on(trainer, row)
    if row["split"] == split:
        os.kill(os.getpid(), signal.SIGTERM)
Trainer._pass_to_workload = pass_on_and_stop
socket.gethostname = lambda: "localhost"
sys.exit(main())
"""

SCRIPT = '''"""Fits a line. It ends early where STOP_AT names a step."""

import os

import numpy as np
import tensorflow as tf

tf.flags.DEFINE_string("model_dir", None, "The run folder.")
tf.flags.DEFINE_float("learning_rate", 0.1, "The step size.")
tf.flags.DEFINE_integer("train_steps", 100, "The last step.")
FLAGS = tf.flags.FLAGS


def input_fn():
    x = np.linspace(-1, 1, 8, dtype=np.float32)[:, None]
    return tf.data.Dataset.from_tensors((x, 3 * x + 1)).repeat()


def model_fn(features, labels, mode):
    slope, offset = (tf.get_variable(name, initializer=0.0) for name in ("slope", "offset"))
    loss = tf.reduce_mean(tf.square(slope * features + offset - labels))
    train_op = tf.train.GradientDescentOptimizer(FLAGS.learning_rate).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def main(_):
    estimator = tf.estimator.Estimator(model_fn, FLAGS.model_dir)
    estimator.train(input_fn, max_steps=int(os.environ.get("STOP_AT", FLAGS.train_steps)))


tf.app.run()
'''


def write_slices(folder):
    """Writes 16-bit PNGs with values from 1040 to 1140, whose stripes run across or down."""
    rng = np.random.RandomState(0)
    for split, count in (("train", 8), ("validation", 4)):
        for name in ("across", "down"):
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                wave = np.sin(0.8 * (np.arange(32) + rng.randint(8)))[:, None] * np.ones(32)
                values = 1090 + 50 * (wave.T if name == "down" else wave) + rng.normal(0, 3, (32, 32))
                Image.fromarray(values.clip(1040, 1140).astype(np.uint16)).save(folder / split / name / f"{number}.png")


def pet_and_ct(number):
    """Returns a case with CT in channel 0 and PET in channel 1. Its first four slices are at or below 0 in both."""
    noisy, labels = cubes(number, (14, 12, 12), channels=2)
    ct, pet = 2 * noisy[..., 0] - 160, noisy[..., 1] / 20
    ct[:4], pet[:4] = ct[:4] - 300, 0
    return np.stack([ct, pet], axis=-1).round(1), labels


def write_pet_task(folder):
    """Writes six cases and two test images. Every third one is stored with its first two axes reversed."""
    write_task(folder, modalities=("CT", "PET"), make=pet_and_ct, tests=2)
    turned = AFFINE @ np.array([[-1, 0, 0, 13], [0, -1, 0, 11], [0, 0, 1, 0], [0, 0, 0, 1]])
    for number in (2, 5):
        for subfolder, voxels in zip(("imagesTr", "labelsTr"), pet_and_ct(number), strict=True):
            save(folder / subfolder / f"c_x{number}.nii.gz", voxels[::-1, ::-1], turned)
    save(folder / "imagesTs" / "new0.nii.gz", pet_and_ct(50)[0])
    save(folder / "imagesTs" / "new1.nii.gz", pet_and_ct(51)[0][::-1, ::-1], turned)


def write_inputs(name, folder):
    if name == "resnet":
        write_slices(folder / "slices")
    elif name in ("efficientnet", "shards"):
        write_folders(folder / "images")
        if name == "efficientnet":
            shutil.copy(TINY, folder)
    elif name == "brats":
        write_patients(folder / "patients", 3)
    elif name == "script":
        (folder / "train.py").write_text(SCRIPT)
    else:
        write_pet_task(folder / "Task11_PetCt")


def launch(release, folder, words, status=0, **variables):
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "PYTHONPATH": str(release), "XDG_CACHE_HOME": cache, **variables}
        done = subprocess.run([sys.executable, *words], cwd=folder, env=environment, check=False)
    assert done.returncode == status, done


def write_outputs(name, release, folder):
    if name in PREPARATIONS:
        for words in PREPARATIONS[name]:
            launch(release, folder, ["-m", "estimator_harness", *words])
    elif name == "script":
        launch(release, folder, ["-m", "estimator_harness", *COMMANDS[name]], STOP_AT="3")
        # Stock TensorFlow wrote these, with the host's name and the paths of its own source files in them.
        for pattern in ("events.out.*", "*.meta", "graph.pbtxt"):
            for path in (folder / "run").glob(pattern):
                path.unlink()
    else:
        launch(release, folder, ["-c", STOPPING, "train" if name == "unet3d" else "eval", *COMMANDS[name]], STOPPED)


def neutralized(line):
    if line["event"] != "start":
        return line
    line |= NEUTRAL
    line["packages"] = {name: line["packages"][name] for name in KEPT_PACKAGES}
    line["code"] |= dict.fromkeys(("workload", "harness", "cwd"))
    if "arithmetic" in line:
        line["argv"] = ["estimator-harness", *COMMANDS[line["workload"]]]
        line["arithmetic"]["CPU"] = "unknown ()"
    return line


def neutralize(folder):
    for path in folder.rglob("history.jsonl"):
        lines = map(json.loads, path.read_text().splitlines())
        text = "".join(f"{json.dumps(neutralized(line))}\n" for line in lines)
        path.write_text(text.replace(str(folder), NEUTRAL["cwd"]))
    for path in filter(Path.is_file, folder.rglob("*")):
        for own in (folder, sys.prefix):
            assert os.fsencode(own) not in path.read_bytes(), f"{path} holds {own}."


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def make(name, release):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        write_inputs(name, folder)
        write_outputs(name, release, folder)
        neutralize(folder)
        with tarfile.open(archive_of(name), "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    for each in sys.argv[2:] or [*COMMANDS, *PREPARATIONS]:
        make(each, Path(sys.argv[1]).resolve())
