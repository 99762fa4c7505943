"""Seatbelt. A process takes one profile for life, so only cases are confined, and only they load the revision."""

from __future__ import annotations

import contextlib
import ctypes
from typing import Any


class Confinement:
    """Applies the Seatbelt profile to a case's process."""

    confines_import = False

    def __init__(self, settings: dict[str, Any]) -> None:
        self._profile = settings["profile"].encode()
        self._apply = ctypes.CDLL("/usr/lib/libSystem.B.dylib").sandbox_init_with_parameters
        with contextlib.suppress(
            OSError
        ):  # the profile's compiler, which each case would otherwise load after its fork
            ctypes.CDLL("/usr/lib/libsandbox.1.dylib")

    def enter_warm(self) -> list[int]:
        return []

    def enter_case(self, scratch: str) -> None:
        parameters = (ctypes.c_char_p * 3)(b"SCRATCH", scratch.encode(), None)
        error = ctypes.c_char_p()
        if self._apply(self._profile, ctypes.c_uint64(0), parameters, ctypes.byref(error)):
            raise OSError(f"Seatbelt refused the profile: {error.value!r}")
