"""Makes `tensorflow-estimator` 2.15 work on the TensorFlow releases that dropped it. On 2.15 it changes nothing."""

import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.metadata
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from estimator_harness.base.errors import HarnessError, Unsupported
from estimator_harness.base.import_hooks import after_import
from estimator_harness.compat import CLASSIC, installed_release, is_classic, release_of

_NEWEST_TESTED = "2.22"
_LEGACY_KERAS = "TF_USE_LEGACY_KERAS"
_API_LEVELS = {
    "tensorflow": "v2",
    **{
        f"{root}.compat.{level}": level
        for root in ("tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2")
        for level in ("v1", "v2")
    },
}
_MOVED = {
    **{
        f"{root}.estimator": f"tensorflow_estimator.python.estimator.api._{v}.estimator"
        for root, v in _API_LEVELS.items()
    },
    "tensorflow.python.estimator": "tensorflow_estimator.python.estimator",
    **{
        f"tensorflow.python.tpu.{name}": f"tensorflow_estimator.python.estimator.tpu.{name}"
        for name in ("tpu_estimator", "tpu_config", "tpu_context", "error_handling")
    },
}
_TPU_OPTIMIZERS = ("Adagrad", "Adam", "Ftrl", "Momentum", "ProximalAdagrad", "RMSProp", "StochasticGradientDescent")


class UnsupportedRelease(HarnessError):
    def __init__(self, version: str, problem: str, fix: str | None = None) -> None:
        fix = fix or f"pip install 'tensorflow=={_NEWEST_TESTED}.*' 'tf-keras=={_NEWEST_TESTED}.*'"
        super().__init__(f"tf.estimator is not available on TensorFlow {version}: {problem}. To fix that: {fix}")


@functools.cache
def install_estimator_shim() -> None:
    """Adds `tf.estimator` to TensorFlow, now or when TensorFlow is imported.

    It does not import TensorFlow itself, so that a script can still set environment variables first.
    """
    if is_classic():
        return
    if (installed_release() or CLASSIC) > CLASSIC:
        os.environ[_LEGACY_KERAS] = "1"  # Keras 3 is then never loaded.
    after_import("tensorflow", _install)


def _install(tf: Any) -> None:
    version, release = tf.__version__, release_of(tf.__version__)
    if release == CLASSIC:
        return
    if release < CLASSIC or release[0] > CLASSIC[0]:
        raise UnsupportedRelease(version, "the harness supports 2.15 and the later 2.x releases")
    _check_package(version, "tensorflow-estimator", CLASSIC)
    _check_package(version, "tf-keras", release)
    with _naming_the_release(version):
        _use_keras_2(tf)
        _restore_export_names()
        _restore_distributed_configs()
        _restore_tpu_modules()
        if release < (2, 22):
            _restore_graph_writing()
        sys.meta_path.insert(0, _MovedModules())
        for root in _API_LEVELS:
            module: Any = importlib.import_module(root)
            module.estimator = _LazyEstimator(f"{root}.estimator")
            getattr(module, "__all__", []).append("estimator")


def _check_package(version: str, name: str, needed: tuple[int, ...]) -> None:
    fix = f"pip install '{name}=={needed[0]}.{needed[1]}.*'"
    try:
        found = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        if importlib.util.find_spec(name.replace("-", "_")):  # A nightly build has another name.
            return
        raise UnsupportedRelease(version, f"{name} is not installed", fix) from None
    if release_of(found) != needed:
        raise UnsupportedRelease(version, f"{name} {found} does not go with it", fix)


@contextlib.contextmanager
def _naming_the_release(version: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        raise UnsupportedRelease(version, f"it lacks what Estimator 2.15 needs ({error})") from error


def _use_keras_2(tf: Any) -> None:
    """Points `tf.keras` at Keras 2. A TensorFlow that was imported earlier has its import paths set to Keras 3."""
    if "_tf_keras" in vars(tf.keras).get("__file__", ""):
        raise Unsupported("tf.keras is Keras 3 by now, and Estimator needs Keras 2. Call enable_estimator() earlier.")
    os.environ[_LEGACY_KERAS] = "1"
    keras_2 = importlib.util.find_spec("tf_keras")
    assert keras_2 and keras_2.origin
    api = Path(keras_2.origin).with_name("api")
    for module in map(importlib.import_module, (*_API_LEVELS, "tensorflow.compat.v1.nn")):
        parts = (path.partition("/keras/api/") for path in module.__path__ if path)
        module.__path__[:] = [str(api / within) if found else path for path, found, within in parts]


def _restore_export_names() -> None:
    from tensorflow.python.util import tf_export

    tf_export.ESTIMATOR_API_NAME = "estimator"
    for table, suffix in ((tf_export.API_ATTRS, ""), (tf_export.API_ATTRS_V1, "_v1")):
        names = (f"_estimator_api_{kind}{suffix}" for kind in ("names", "constants"))
        table.setdefault("estimator", tf_export._Attributes(*names))


def _restore_distributed_configs() -> None:
    """Lets `RunConfig` take a strategy in one process. TensorFlow has removed the coordinator for clusters."""

    def init_run_config(config: Any, tf_config: dict[str, Any]) -> None:
        extra = config._experimental_distribute
        for name in ("train_distribute", "eval_distribute"):
            setattr(config, f"_{name}", getattr(config, name) or getattr(extra, name, None))
        cluster = tf_config.get("cluster", {})
        if config.train_distribute and (
            getattr(extra, "remote_cluster", None) or (cluster and "master" not in cluster)
        ):
            raise Unsupported(
                "An Estimator with a strategy on several workers (TF_CONFIG or remote_cluster) is not supported after "
                "TensorFlow 2.15. Train in one process, or use TensorFlow 2.15."
            )
        config._distribute_coordinator_mode = None
        config._init_distributed_setting_from_environment_var(tf_config)
        config._maybe_overwrite_session_config_for_distributed_training()

    _stand_in(
        "tensorflow.python.distribute.estimator_training",
        init_run_config=init_run_config,
        should_run_distribute_coordinator=lambda config: False,
    )


def _restore_tpu_modules() -> None:
    """Adds stubs for the TPU modules that Estimator imports whether or not it uses a TPU."""

    def refuse(*_arguments: Any, **_named: Any) -> None:
        raise Unsupported("TPU embeddings are not supported. Use ordinary embedding columns.")

    optimizers = {f"{name}Parameters": type(f"{name}Parameters", (), {"__init__": refuse}) for name in _TPU_OPTIMIZERS}
    _stand_in("tensorflow.python.tpu.tpu_embedding", **optimizers)
    _stand_in("tensorflow.python.tpu.tpu_embedding_gradient")
    _stand_in("tensorflow.python.tpu.session_support")


def _restore_graph_writing() -> None:
    """Lets Estimator write its graph on TensorFlow 2.20, which passes an argument that protobuf 7 has dropped."""
    from tensorflow.python.framework import graph_io

    to_text = graph_io.text_format.MessageToString
    if "float_format" not in inspect.signature(to_text).parameters:
        graph_io.text_format = SimpleNamespace(MessageToString=lambda graph, float_format=None: to_text(graph))


def _stand_in(name: str, **members: Any) -> None:
    """Adds a stub module with these members, unless this release still has the module."""
    if not importlib.util.find_spec(name):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members)
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, module)


class _LazyEstimator(ModuleType):
    """Loads `tf.estimator` on first use, as 2.15 does, since Estimator or Keras may be importing TensorFlow."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)

    def __dir__(self) -> list[str]:
        return dir(importlib.import_module(self.__name__))


class _MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Lets `import tensorflow.estimator.export` and the like find the one copy in `tensorflow_estimator`."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        for old, new in _MOVED.items():
            if f"{name}.".startswith(f"{old}."):
                with _naming_the_release(sys.modules["tensorflow"].__version__):
                    importlib.import_module(new)
                if importlib.util.find_spec(target := new + name.removeprefix(old)):
                    return importlib.machinery.ModuleSpec(name, self, loader_state=target)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
