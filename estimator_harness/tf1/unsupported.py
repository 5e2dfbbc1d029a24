"""Refuses `tf.contrib`, TPUs and parameter servers by name. Else they fail obscurely, or wait for ever."""

import functools
import importlib.abc
import importlib.util
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from estimator_harness.errors import Unsupported
from estimator_harness.import_hooks import after_import
from estimator_harness.tf1.internals import unwrapped

_CONTRIB = (
    "{} is not supported: TensorFlow 2 removed all of tf.contrib. Look for the same thing in tf.compat.v1, "
    "tf.data.experimental or tf.estimator.experimental, or in the package tf_slim."
)
_TPU = "TPUs are not supported ({}). Leave the TPU's name unset; a TPUEstimator with use_tpu=False does work."
_PARAMETER_SERVERS = (
    "Parameter servers are not supported ({}). Train in one process, or as a workload on Horovod ranks (-np)."
)


class _NoContribAttribute(Unsupported, AttributeError):
    """Scripts probe with `hasattr`."""


class _NoContribModule(Unsupported, ImportError):
    """Scripts probe with `try`."""


class _ContribFinder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name != "tensorflow.contrib":
            return
        callers = (frame.f_code for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), 3))
        if importlib.util.find_spec.__code__ not in callers:  # That one only probes.
            raise _NoContribModule(_CONTRIB.format(name))


@functools.cache
def refuse_what_is_unsupported() -> None:
    sys.meta_path.append(_ContribFinder())
    after_import("tensorflow", _guard_tensorflow)
    after_import("tensorflow_estimator", _guard_estimator)


def missing_attribute(name: str) -> AttributeError:
    if name == "contrib":
        return _NoContribAttribute(_CONTRIB.format("tf.contrib"))
    return AttributeError(f"module 'tensorflow' has no attribute {name!r}")


def _guard_tensorflow(tf: Any) -> None:
    def module_getattr(name: str) -> None:
        raise missing_attribute(name)

    for module in (tf, tf.compat.v1):
        vars(unwrapped(module)).setdefault("__getattr__", module_getattr)
    for api in (tf.distribute, tf.compat.v1.distribute):
        # The resolver would ask a cloud's metadata server.
        for kind in (api.cluster_resolver.TPUClusterResolver, api.experimental.TPUStrategy):
            _refuse(kind, _TPU)
        _refuse(api.experimental.ParameterServerStrategy, _PARAMETER_SERVERS)
    _refuse(tf.distribute.TPUStrategy, _TPU)

    def has_parameter_servers(given: Mapping[str, Any]) -> str | None:
        cluster = getattr(given["server_or_cluster_def"], "cluster", given["server_or_cluster_def"])
        return 'the job "ps"' if "ps" in tf.train.ClusterSpec(cluster).jobs else None

    _refuse(tf.distribute.Server, _PARAMETER_SERVERS, has_parameter_servers)


def _guard_estimator(package: Any) -> None:
    _refuse(package.estimator.tpu.TPUEstimator, _TPU, lambda given: given["use_tpu"] and "use_tpu=True")
    make_config = package.estimator.RunConfig.__init__

    @functools.wraps(make_config)
    def without_parameter_servers(config: Any, *arguments: Any, **named: Any) -> None:
        make_config(config, *arguments, **named)
        if "ps" in config.cluster_spec.jobs:
            raise Unsupported(_PARAMETER_SERVERS.format('the job "ps" in TF_CONFIG'))

    package.estimator.RunConfig.__init__ = without_parameter_servers


def _refuse(kind: Any, message: str, cause: Callable[[Mapping[str, Any]], Any] | None = None) -> None:
    """`cause` gets the constructor's arguments, and names what is wrong with them, if anything is."""
    construct = kind.__init__

    @functools.wraps(construct)
    def checked(*arguments: Any, **named: Any) -> None:
        if not cause:
            raise Unsupported(message.format(kind.__name__))
        given = inspect.signature(construct).bind(*arguments, **named)
        given.apply_defaults()
        if found := cause(given.arguments):
            raise Unsupported(message.format(f"{kind.__name__} with {found}"))
        construct(*arguments, **named)

    kind.__init__ = checked
