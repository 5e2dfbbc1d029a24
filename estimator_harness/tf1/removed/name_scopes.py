"""Accepts `tf.name_scope("loss", [logits, labels])`, which worked until 1.13 as the default name went unchecked."""

import functools
from typing import Any


def pass_over_an_unused_default_name(tf: Any) -> None:
    scope_class = tf.compat.v1.name_scope
    construct = scope_class.__init__

    @functools.wraps(construct)
    def lenient(scope: Any, name: Any, default_name: Any = None, values: Any = None) -> None:
        is_unused = name is not None and not isinstance(default_name, str)
        construct(scope, name, None if is_unused else default_name, values)

    scope_class.__init__ = lenient
