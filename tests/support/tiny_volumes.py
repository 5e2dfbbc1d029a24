"""Small NIfTI data sets, and the command lines that train on them in seconds."""

import csv
import json

import nibabel
import numpy as np

AFFINE = np.array([[1, 0, 0, -5], [0, 1, 0, 7], [0, 0, 1, 11], [0, 0, 0, 1]], float)
CLASS_NAMES = ["background", "Bright cube", "Dark cube"]
LEARNING = ["--epochs=4", "--steps_per_epoch=30", "--skip_eval=1", "--learning_rate=0.005", "--scheduler=poly"]


def save(path, voxels, affine=AFFINE, kind=nibabel.Nifti1Image):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(kind(voxels, affine), path)
    return path


def voxels_of(path):
    return np.asarray(nibabel.load(path).dataobj)


def cubes(number, shape=None, channels=1):
    """A noisy image with a bright and a dark cube in it, and their labels."""
    rng = np.random.RandomState(number)
    shape = shape or (10 + number % 3, 12, 9)
    labels = np.zeros(shape, np.uint8)
    for label, y in ((1, 1), (2, 7)):
        x, z = rng.randint(1, 5, 2)
        labels[x : x + 4, y : y + 4, z : z + 4] = label
    image = np.array([100, 190, 20])[labels][..., None] + rng.uniform(-8, 8, (*shape, channels))
    return (image[..., 0] if channels == 1 else image).astype(np.float32), labels


def write_task(folder, count=6, *, modalities=("MRI",), affine=AFFINE, make=None, tests=0):
    training = []
    for number in range(count):
        image, labels = make(number) if make else cubes(number, channels=len(modalities))
        save(folder / "imagesTr" / f"c_x{number}.nii.gz", image, affine)
        save(folder / "labelsTr" / f"c_x{number}.nii.gz", labels, affine)
        training.append({"image": f"./imagesTr/c_x{number}.nii.gz", "label": f"./labelsTr/c_x{number}.nii.gz"})
    for number in range(tests):
        save(folder / "imagesTs" / f"new{number}.nii.gz", cubes(50 + number, channels=len(modalities))[0], affine)
    description = {
        "modality": dict(enumerate(modalities)),
        "labels": dict(enumerate(CLASS_NAMES)),
        "training": training,
        "test": [f"./imagesTs/new{number}.nii.gz" for number in range(tests)],
    }
    (folder / "dataset.json").write_text(json.dumps(description, indent=1))
    return folder


def write_patient(folder, number, shape=(20, 24, 12)):
    image, labels = cubes(number, shape, channels=4)
    image[:2] = 0
    for channel, modality in enumerate(("t1", "t1ce", "t2", "flair")):
        save(folder / f"{folder.name}_{modality}.nii.gz", (image[..., channel] * (channel + 1)).astype(np.int16))
    save(folder / f"{folder.name}_seg.nii.gz", np.array([0, 4, 2], np.uint8)[labels])
    return folder


def write_patients(folder, count):
    for number in range(count):
        write_patient(folder / ("HGG", "LGG")[number % 2] / f"P{number}", number)
    return folder


def tiny_nnunet(data, run, *flags):
    """Returns the command line of a network with two levels. With six cases, an epoch has 2 steps."""
    return ["nnunet", f"--data={data}", f"--results={run}", "--patch_size=8,8,8", "--nfolds=3", "--seed=1", *flags]


def log_records(path):
    lines = path.read_text().splitlines()
    assert all(line.startswith("DLLL ") for line in lines)
    return [json.loads(line.removeprefix("DLLL ")) for line in lines]


def logged(path):
    return [(record["step"], record["data"]) for record in log_records(path) if record["type"] == "LOG"]


def dice_table(run):
    with (run / "dice_per_case.csv").open() as file:
        return list(csv.DictReader(file))
