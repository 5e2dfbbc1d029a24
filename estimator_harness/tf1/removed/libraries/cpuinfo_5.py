"""Restores the keys that py-cpuinfo 6 renamed. The Model Garden's logger, which many repositories copy, reads them."""

import functools
from typing import Any

_NEW_KEYS = {
    "brand": "brand_raw",
    "hardware": "hardware_raw",
    "hz_actual_raw": "hz_actual",
    "hz_advertised_raw": "hz_advertised",
    "raw_arch_string": "arch_string_raw",
    "vendor_id": "vendor_id_raw",
}


def put_back_old_cpu_keys(cpuinfo: Any) -> None:
    if not (describe := getattr(cpuinfo, "get_cpu_info", None)):  # A script's own module may have this name.
        return

    @functools.wraps(describe)
    def with_old_keys() -> dict[str, Any]:
        found = describe()
        return {**{old: found[new] for old, new in _NEW_KEYS.items() if new in found}, **found}

    cpuinfo.get_cpu_info = with_old_keys
