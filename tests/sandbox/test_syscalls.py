import ctypes
import ctypes.util

import pytest

from reharness.sandbox.inside.confine.syscalls import ARCHITECTURES, HARMLESS, JUDGED
from tests.support import needs

NEWEST = {"fchmodat2"}  # from libseccomp 2.5.5


@pytest.mark.parametrize(("column", "machine"), list(enumerate(ARCHITECTURES, 1)))
def test_every_number_is_libseccomps(column, machine):
    needs(path := ctypes.util.find_library("seccomp"), "libseccomp")
    library = ctypes.CDLL(path)
    architecture = library.seccomp_arch_resolve_name(machine.encode()) & 0xFFFFFFFF
    assert architecture == ARCHITECTURES[machine]
    for row in (entry.split(":") for entry in (HARMLESS + JUDGED).split()):
        number = library.seccomp_syscall_resolve_name_arch(ctypes.c_uint32(architecture), row[0].encode())
        if number != -1 or row[0] not in NEWEST:  # a call that the machine lacks has a number below -1
            assert (number != -1, row[column]) == (True, str(number) if number >= 0 else ""), row
