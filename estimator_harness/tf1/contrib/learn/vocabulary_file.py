"""Reads the pickle of a `VocabularyProcessor` without running any code that the file names."""

import collections
import copyreg
import dataclasses
import io
import pickle
import sys
import types
from typing import Any

_OLD_PACKAGE = "tensorflow.contrib.learn."
_PYTHON_3_NAMES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_HARMLESS = {
    ("builtins", "int"): int,
    ("builtins", "object"): object,
    ("collections", "defaultdict"): collections.defaultdict,
    ("copyreg", "_reconstructor"): vars(copyreg)["_reconstructor"],
}


def load_processor(pickled: bytes, kind: type, *parts: Any) -> Any:
    """Unpickles a processor. The file may use only `kind`, `parts`, and a function of the script as its tokenizer."""
    processor = _Unpickler(pickled, (kind, *parts)).load()
    if not isinstance(processor, kind):
        raise pickle.UnpicklingError(f"The file holds no {kind.__name__}.")
    state = vars(processor)
    if isinstance(state["_tokenizer"], _Name):
        state["_tokenizer"] = state["_tokenizer"].function()
    return processor


@dataclasses.dataclass(frozen=True)
class _Name:
    """Takes the place of anything else that the file names, so that loading cannot call it."""

    module: str
    name: str

    def __call__(self, *arguments: Any) -> None:
        raise pickle.UnpicklingError(f"The file asks to run {self.module}.{self.name}, which a vocabulary may not.")

    def function(self) -> Any:
        found: Any = sys.modules.get(self.module)
        for part in self.name.split("."):
            found = getattr(found, part, None)
        if not isinstance(found, types.FunctionType) or self.module.partition(".")[0] in sys.stdlib_module_names:
            raise pickle.UnpicklingError(
                f"The vocabulary's tokenizer, {self.module}.{self.name}, is not a function that the script has "
                "defined or imported."
            )
        return found


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, allowed: tuple[Any, ...]) -> None:
        super().__init__(io.BytesIO(pickled), encoding="utf-8")
        self._allowed = {each.__name__: each for each in allowed}

    def find_class(self, module: str, name: str) -> Any:
        if name in self._allowed and (module == self._allowed[name].__module__ or module.startswith(_OLD_PACKAGE)):
            return self._allowed[name]
        return _HARMLESS.get((_PYTHON_3_NAMES.get(module, module), name)) or _Name(module, name)
