"""Files that name the classes, one a line."""

import codecs

from estimator_harness import AnyPath, UsageError

CLASSES_FILE = "classes.txt"
"""Beside shards: the name of label i on line i + 1."""

UNUSED = "(unused)"


def read_names(path: AnyPath) -> list[str]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return [line.strip() for line in text.rstrip().splitlines()]


def names_beside_shards(data_dir: AnyPath) -> list[str]:
    return read_names(data_dir / CLASSES_FILE) if (data_dir / CLASSES_FILE).is_file() else []
