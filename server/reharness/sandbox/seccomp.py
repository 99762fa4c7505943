"""The seccomp filters of the Linux back end, assembled as classic BPF."""

import errno
import functools
import os
import signal
import socket
import struct

from reharness.sandbox.inside.confine.syscalls import ARCHITECTURES, HARMLESS, numbers

LOAD, AND, IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
ALLOW, ASK_REAPER, FAIL, KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
FEIGN = FAIL | 0
DENY = FAIL | errno.EPERM
CLONE_THREAD, CLONE_NAMESPACES, CLONE_PARENT = 0x10000, 0x7E020000, 0x8000
SHARED_ANONYMOUS, GROWS_DOWN = 0x21, 0x100
TRUNCATING = 0o1000
SET_DUMPABLE = 4
PLAIN_IOCTLS = (0x541B, 0x5421, 0x5450, 0x5451)  # FIONREAD, FIONBIO, FIONCLEX, FIOCLEX
REACHING_FCNTLS = (8, 15, 1024, 1026, 1031)  # F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY, F_SETPIPE_SZ
FORKS = ("fork", "vfork")
SIGNALS = ("kill", "tkill", "tgkill")
# Landlock does not cover a file's metadata. Copying a file sets it, so these succeed and do nothing.
METADATA = ("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat")
TIMES = ("utime", "utimes", "utimensat", "futimesat")
UNSUPPORTED = ("fallocate", "getxattr", "lgetxattr", "fgetxattr", "listxattr", "llistxattr", "flistxattr")


@functools.cache
def filters() -> dict[str, str]:
    """Assemble the filters.

    `gated` asks the reaper. Where it cannot, `ungated` confines the warm process and `childless` each case.
    """
    no_fork = FAIL | errno.EAGAIN
    childless = dict.fromkeys(FORKS, _end(no_fork)) | {"clone": _clone(no_fork), "setpgid": _end(FEIGN)}
    return {
        "gated": _assemble(_rules(ASK_REAPER, ASK_REAPER), FAIL | errno.ENOSYS),
        "ungated": _assemble(_rules(ALLOW, DENY), FAIL | errno.ENOSYS),
        "childless": _assemble(childless, ALLOW),
    }


def _rules(forks: int, signals: int) -> dict[str, bytes]:
    return {
        **dict.fromkeys(numbers(HARMLESS), _end(ALLOW)),
        **dict.fromkeys((*METADATA, *TIMES, "setsid", "setsockopt"), _end(FEIGN)),
        **dict.fromkeys(UNSUPPORTED, _end(FAIL | errno.EOPNOTSUPP)),
        **dict.fromkeys((*FORKS, "setpgid"), _end(forks)),
        **dict.fromkeys(SIGNALS, _end(signals)),
        "clone": _clone(forks),
        "rt_sigaction": _when(0, signal.SIGCHLD, forks) + _end(ALLOW),
        "socket": _end(FAIL | errno.EACCES),
        # A datagram pair could be aimed at any named socket.
        "socketpair": _unless(0, socket.AF_UNIX, DENY) + _when(1, socket.SOCK_STREAM, ALLOW, 0xF) + _end(DENY),
        "open": _open(flags=1),
        "openat": _open(flags=2),
        # RLIMIT_DATA counts neither kind of memory.
        "mmap": _when(3, SHARED_ANONYMOUS, DENY, SHARED_ANONYMOUS) + _unless(3, 0, DENY, GROWS_DOWN) + _end(ALLOW),
        "ioctl": b"".join(_when(1, request, ALLOW) for request in PLAIN_IOCTLS) + _end(FAIL | errno.ENOTTY),
        "fcntl": b"".join(_when(1, command, DENY) for command in REACHING_FCNTLS) + _end(ALLOW),
        "prctl": _when(0, SET_DUMPABLE, FEIGN) + _end(ALLOW),  # it would hide the process from the watchdog
        "prlimit64": _when(0, 0, ALLOW) + _end(DENY),
    }


def _clone(forks: int) -> bytes:
    return _unless(0, 0, DENY, CLONE_NAMESPACES | CLONE_PARENT) + _unless(0, 0, ALLOW, CLONE_THREAD) + _end(forks)


def _open(flags: int) -> bytes:
    """Refuse truncation without write access, which Landlock allows before ABI 3."""
    denials = (_when(flags, TRUNCATING | mode, FAIL | errno.EACCES, TRUNCATING | 3) for mode in (0, 3))
    return b"".join(denials) + _end(ALLOW)


def _assemble(rules: dict[str, bytes], otherwise: int) -> str:
    code = _op(LOAD, 4) + _op(IF_EQUAL, ARCHITECTURES[os.uname().machine], 1, 0) + _end(KILL) + _op(LOAD, 0)
    for name, number in numbers().items():
        if name in rules:
            code += _op(IF_EQUAL, number, 0, len(rules[name]) // 8) + rules[name]
    return (code + _end(otherwise)).hex()


def _when(argument: int, value: int, action: int, mask: int = 0xFFFFFFFF) -> bytes:
    return _op(LOAD, 16 + 8 * argument) + _op(AND, mask) + _op(IF_EQUAL, value, 0, 1) + _end(action)


def _unless(argument: int, value: int, action: int, mask: int = 0xFFFFFFFF) -> bytes:
    return _op(LOAD, 16 + 8 * argument) + _op(AND, mask) + _op(IF_EQUAL, value, 1, 0) + _end(action)


def _end(action: int) -> bytes:
    return _op(RETURN, action)


def _op(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, operand)
