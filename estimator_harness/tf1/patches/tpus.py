"""Lets a TPU script run without a TPU, and refuses to use a real TPU. Nothing here opens a connection."""

import functools
import inspect
import os
from typing import Any, NoReturn

from estimator_harness.base.errors import Unsupported

_NAME_VARIABLES = ("KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", "TPU_NAME")
_THIS_MACHINE = ("", "local")


def no_tpus(cause: str) -> Unsupported:
    return Unsupported(
        f"TPUs are not supported ({cause}). Turn the TPU off: most scripts take --use_tpu=false, with the TPU's name "
        "left unset. A TPUEstimator with use_tpu=False trains on this machine."
    )


def keep_resolvers_offline(resolver_class: Any) -> None:
    """Replaces the methods of `TPUClusterResolver` that would ask a cloud's metadata server, or a TPU."""

    def __init__(
        self: Any,
        tpu: Any = None,
        zone: Any = None,
        project: Any = None,
        job_name: str = "worker",
        coordinator_name: Any = None,
        coordinator_address: Any = None,
        credentials: Any = "default",
        service: Any = None,
        discovery_url: Any = None,
    ) -> None:
        names = tpu if isinstance(tpu, list) else [tpu]
        name = next((each for each in (*names, *map(os.environ.get, _NAME_VARIABLES)) if each is not None), None)
        if name is None:  # Scripts catch this ValueError to learn that there is no TPU.
            raise no_tpus("a TPUClusterResolver that finds none")
        self._tpu = os.fsdecode(name)
        self._environment, self.task_type, self.task_id, self.rpc_layer = "", job_name, 0, None

    def master(self: Any, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        cluster_spec(self)
        return ""

    def cluster_spec(self: Any) -> None:
        if self._tpu not in _THIS_MACHINE:
            raise no_tpus(f"the TPU {self._tpu!r}")

    def refuse(self: Any, *_arguments: Any, **_named: Any) -> NoReturn:
        raise no_tpus("a question about a TPU's cores")

    for method in (__init__, master, cluster_spec):
        setattr(resolver_class, method.__name__, method)
    resolver_class.num_accelerators = resolver_class.get_tpu_system_metadata = refuse


def run_on_this_machine(config_class: Any, resolver_class: Any) -> None:
    """Makes the TPU `RunConfig` ignore a TPU resolver. Only `use_tpu` then decides whether the script is refused."""
    make_config = config_class.__init__

    @functools.wraps(make_config)
    def without_the_tpu(*arguments: Any, **named: Any) -> None:
        given = inspect.signature(make_config).bind(*arguments, **named)
        if isinstance(given.arguments.get("cluster"), resolver_class):
            given.arguments["cluster"] = None
        make_config(*given.args, **given.kwargs)

    config_class.__init__ = without_the_tpu
