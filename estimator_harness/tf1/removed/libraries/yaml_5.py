"""PyYAML's loading functions from when the loader could be left out. The default builds no arbitrary objects."""

from collections.abc import Iterator
from typing import Any

import yaml


def load(stream: Any, Loader: Any = None) -> Any:
    return yaml.load(stream, Loader or yaml.FullLoader)


def load_all(stream: Any, Loader: Any = None) -> Iterator[Any]:
    yield from yaml.load_all(stream, Loader or yaml.FullLoader)
