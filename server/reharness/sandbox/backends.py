"""What each system's kernel is told, and which back end this machine has."""

import json
import os
import sys
from dataclasses import dataclass

from reharness.errors import ReharnessError


@dataclass(frozen=True)
class Landlock:
    """Confines cases on Linux: Landlock for files, and seccomp for the rest."""

    abi: int
    gate: bool = True  # without it a case can start no process

    def settings(self, readable: list[str], listable: list[str]) -> dict[str, object]:
        from reharness.sandbox.seccomp import filters

        return {"abi": self.abi, "gate": self.gate, "filters": filters(), "readable": readable, "listable": listable}


@dataclass(frozen=True)
class Seatbelt:
    """Confines cases on macOS, with a Seatbelt profile."""

    def settings(self, readable: list[str], listable: list[str]) -> dict[str, object]:
        folders = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in readable)
        names = " ".join(f"(literal {json.dumps(path, ensure_ascii=False)})" for path in ["/", *listable])
        # `deny default` leaves out process-info, through which a case could read the server's environment.
        # Named semaphores stay closed: their names are shared by the whole machine, so one case could signal another.
        profile = f"""
            (version 1)
            (deny default)
            (deny process-info* nvram*)
            (allow file-read-metadata)
            (allow file-read* file-map-executable {folders})
            (allow file-read-data {names})
            (allow file-read* file-write* (subpath (param "SCRATCH")))
            (allow file-read* file-write-data (literal "/dev/null"))
            (allow signal process-info* (target self))
            (allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
                (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.max") (sysctl-name-prefix "sysctl.proc_")
                (sysctl-name "kern.version" "kern.hostname" "kern.usrstack64" "kern.argmax"))
            (deny sysctl-read (sysctl-name-prefix "kern.procargs"))
            (allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
        """
        return {"profile": profile}


Backend = Landlock | Seatbelt


def this_machine() -> Backend:
    system: str = sys.platform
    if system == "darwin":
        return Seatbelt()
    if system != "linux":
        raise ReharnessError(
            "There is no sandbox for this system, so nothing can be evaluated here. On Windows, install Reharness "
            "inside WSL2 (`wsl --install`) and run `reharness connect` there."
        )
    from reharness.sandbox.inside.confine.linux import landlock_abi
    from reharness.sandbox.inside.confine.syscalls import ARCHITECTURES

    if os.uname().machine not in ARCHITECTURES:
        raise ReharnessError(f"The sandbox runs on x86_64 and aarch64, and this machine is {os.uname().machine}.")
    if not (abi := landlock_abi()):
        raise ReharnessError(
            f"The sandbox needs Landlock, which this kernel ({os.uname().release}) lacks or has switched off. Use "
            "Linux 5.13 or later with `landlock` in the `lsm=` boot option. Under WSL, use WSL2 and run "
            "`wsl --update`. In a container, allow the landlock_* system calls."
        )
    return Landlock(abi)
