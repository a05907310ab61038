"""Landlock: the kernel refuses every file that is not on a list."""

import os
import stat
import struct
from collections.abc import Iterable

from scorewright.scorers.code.worker.syscalls import syscall

_O_PATH = 0o10000000
_ASK_VERSION = _RULE_PATH_BENEATH = 1
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
# How many kinds of file access each version of the interface knows. From the fifth on, 16.
_KINDS = {1: 13, 2: 14, 3: 15, 4: 15}


def allow_only_reading(paths: Iterable[str]) -> None:
    version = syscall("landlock_create_ruleset", 0, 0, _ASK_VERSION)
    every_access = (1 << _KINDS.get(version, 16)) - 1
    ruleset = syscall("landlock_create_ruleset", struct.pack("Q", every_access), 8, 0)
    for path in paths:
        try:
            fd = os.open(path, _O_PATH)
        except OSError:
            continue
        _allow(ruleset, fd)
        os.close(fd)
    # scikit-learn finds its BLAS here. It stays open because /proc would forget the inode that the rule names.
    _allow(ruleset, os.open("/proc/self/maps", _O_PATH))
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, fd: int) -> None:
    access = _READ_FILE | _READ_DIR if stat.S_ISDIR(os.fstat(fd).st_mode) else _READ_FILE
    syscall("landlock_add_rule", ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", access, fd), 0)
