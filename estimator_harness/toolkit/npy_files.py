"""Reads NumPy's `.npy` files safely from several threads."""

import threading
from pathlib import Path
from typing import IO, Any

# NumPy parses a file's header with `ast.literal_eval`. In some releases of Python 3.11 and 3.12, that fails at random
# with a SystemError when two threads do it at once.
_parsing = threading.Lock()


def load_array(source: Path | IO[bytes]) -> Any:
    """Returns the array in a `.npy` file, and never unpickles anything. Unlike `numpy.load`, it is safe in threads.

    Args:
        source: A local path, which is mapped into memory and not read, or an open file at the start of an array.
    """
    import numpy as np  # Importing the harness must not load NumPy, so that `--help` is quick.

    with _parsing:
        return np.load(source, mmap_mode="r" if isinstance(source, Path) else None, allow_pickle=False)
