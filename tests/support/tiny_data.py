"""Small data sets whose class shows in the colour."""

import io

import numpy as np
from PIL import Image

CLASSES = {"ant": (200, 40, 40), "bee": (40, 200, 40), "cat": (40, 40, 200), "dog": (200, 200, 40)}
COUNTS = {"train": 32, "validation": 10}


def jpeg(index):
    noise = np.random.RandomState(index).randint(-40, 40, (36 + index % 5, 40, 3))
    buffer = io.BytesIO()
    Image.fromarray((noise + list(CLASSES.values())[index % 4]).astype(np.uint8)).save(buffer, "JPEG")
    return buffer.getvalue()


def write_folders(root):
    for split, count in COUNTS.items():
        for index in range(count):
            folder = root / split / list(CLASSES)[index % 4]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{index}.jpg").write_bytes(jpeg(index + 100 * (split == "validation")))
    return root


def write_shard(path, examples, options=None):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), options) as writer:
        for image, label, *logits in examples:
            example = tf.train.Example()
            example.features.feature["image/encoded"].bytes_list.value.append(image)
            example.features.feature["image/object/bbox/xmin"].float_list.value.append(0.25)
            if label is not None:
                example.features.feature["image/class/label"].int64_list.value.append(label)
            if logits:
                example.features.feature["image/logit"].float_list.value.extend(logits[0])
            writer.write(example.SerializeToString())


def write_shards(root, first_label=0, teacher=None):
    """Writes TFRecord shards. `teacher` returns the distillation logits for a label."""

    def examples(numbers):
        return [(jpeg(i), first_label + i % 4, *([teacher(first_label + i % 4)] if teacher else [])) for i in numbers]

    root.mkdir(exist_ok=True)
    write_shard(root / "train-00000-of-00002", examples(range(20)))
    write_shard(root / "train-00001-of-00002", examples(range(20, 32)))
    write_shard(root / "validation-00000-of-00001", examples(range(100, 110)))
    return root
