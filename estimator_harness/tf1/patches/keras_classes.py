"""Gives the classes of Keras the variable names and the methods that they had in 1.15."""

import contextlib
import functools
import importlib
import re
from types import SimpleNamespace
from typing import Any

_START_OF_A_WORD = re.compile(r"(.)([A-Z][a-z0-9]+)")
_CAPITAL_AFTER_A_LETTER = re.compile(r"(?<=[a-z])(?=[A-Z])")


def patch_keras(keras: Any) -> None:
    def module(name: str) -> Any:
        return importlib.import_module(f"{keras.__name__}.src.{name}")

    _let_digits_start_words(module("utils.generic_utils"), module("engine.base_layer"))
    _leave_cells_out_of_names(module("layers.rnn.base_rnn"))
    _leave_cells_out_of_names(module("layers.rnn.stacked_rnn_cells"))
    _accept_the_inputs_of_updates(module("engine.base_layer_v1").Layer)
    _swap_base_classes_only_once(module("utils.version_utils"))
    keras.layers.Layer.apply = _apply
    keras.Sequential.predict_classes = _predict_classes
    keras.Sequential.predict_proba = _predict_proba


def _let_digits_start_words(generic_utils: Any, base_layer: Any) -> None:
    """Restores how 1.15 named a layer after its class: `VGG16` gave `vg_g16`, and `ConvLSTM2D` `conv_lst_m2d`."""
    todays = generic_utils.to_snake_case

    def to_snake_case(name: str) -> Any:
        return todays(_CAPITAL_AFTER_A_LETTER.sub("_", _START_OF_A_WORD.sub(r"\1_\2", name)).lower())

    generic_utils.to_snake_case = base_layer.to_snake_case = to_snake_case


def _leave_cells_out_of_names(rnn: Any) -> None:
    """Leaves the cell out of an RNN's variable names, so that `lstm/lstm_cell/kernel` is `lstm/kernel` again.

    The module opens a cell's name scope in two ways: to build the cell, and by calling the cell and not its `call`.
    """
    rnn.backend = SimpleNamespace(**{**vars(rnn.backend), "name_scope": contextlib.nullcontext})
    rnn.callable = lambda cell: not hasattr(cell, "call")


def _swap_base_classes_only_once(version_utils: Any) -> None:
    """Keeps Keras from setting a layer's base classes anew for each instance, which takes milliseconds each time."""
    swap = version_utils.swap_class

    def swap_class(cls: type, v2_class: type, v1_class: type, use_v2: bool) -> Any:
        wrong = v1_class if use_v2 else v2_class
        needs_a_swap = cls is wrong or any(wrong in each.__bases__ for each in cls.__mro__ if each is not v1_class)
        return swap(cls, v2_class, v1_class, use_v2) if needs_a_swap else cls

    version_utils.swap_class = swap_class


def _accept_the_inputs_of_updates(layer: Any) -> None:
    """Lets `add_update` accept and ignore `inputs`. Keras works those out by itself, as it did in 1.15."""
    add_update = layer.add_update

    @functools.wraps(add_update)
    def with_inputs(self: Any, updates: Any, inputs: Any = None) -> None:
        add_update(self, updates)

    layer.add_update = with_inputs


def _apply(layer: Any, inputs: Any, *arguments: Any, **named: Any) -> Any:
    return layer(inputs, *arguments, **named)


def _predict_proba(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
    return model.predict(x, batch_size, verbose)


def _predict_classes(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
    scores = model.predict(x, batch_size, verbose)
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")
