"""Imports the `_pb2.py` files that protoc wrote before 3.19, which repositories hold and today's protobuf refuses."""

import ast
import importlib.abc
import importlib.machinery
import sys
from pathlib import Path
from types import CodeType
from typing import Any

_SIGNS_OF_AN_OLD_FILE = (b"descriptor.Descriptor(\n", b"descriptor.EnumDescriptor(\n")
_AS_PROTOC_WRITES_TODAY = """
from google.protobuf import descriptor_pool as _descriptor_pool
from google.protobuf.internal import builder as _builder
DESCRIPTOR = _descriptor_pool.Default().AddSerializedFile({definition!r})
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
"""


def import_old_generated_files() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name.endswith("_pb2") else None
        if not (spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader)):
            return None
        source = Path(spec.loader.path).read_bytes().replace(b"\r\n", b"\n")
        if not any(sign in source for sign in _SIGNS_OF_AN_OLD_FILE):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Keeps the file's imports of other definitions, and builds the rest from the definition that it holds."""
        tree = ast.parse(self.get_data(self.path))
        statements = [ast.unparse(each) for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
        imports = "\n".join(each for each in statements if "_pb2" in each)
        return compile(imports + _AS_PROTOC_WRITES_TODAY.format(definition=_definition(tree)), self.path, "exec")


def _definition(tree: ast.Module) -> bytes:
    """Returns the serialized descriptor in a generated file, which holds it as bytes or as `_b("text")`."""
    argument = next(each for each in ast.walk(tree) if isinstance(each, ast.keyword) and each.arg == "serialized_pb")
    literal = argument.value.args[0] if isinstance(argument.value, ast.Call) else argument.value
    value: str | bytes = ast.literal_eval(literal)
    return value.encode("latin1") if isinstance(value, str) else value
