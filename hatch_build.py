"""Compiles the CPU kernels when the package is built, or is installed as editable."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_BUILDING = runpy.run_path(str(Path(__file__).parent / "estimator_harness/hardware/cpu_kernels/building.py"))


class KernelsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [_BUILDING["COMPILER"]] if _BUILDING["is_supported"]() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if _BUILDING["is_supported"]():
            artifacts = [f"/{library.relative_to(Path(self.root).resolve())}" for library in _BUILDING["build"]()]
            build_data.update(artifacts=artifacts, pure_python=False, tag="py3-none-manylinux_2_17_x86_64")
