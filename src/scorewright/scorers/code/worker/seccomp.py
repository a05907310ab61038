"""seccomp: the kernel refuses every system call that is not on a list."""

import ctypes
import errno
import os
import struct

from scorewright.scorers.code.worker.syscalls import architecture, syscall

_HARMLESS = """
    read readv pread64 write writev lseek close dup dup2 dup3 pipe pipe2 fstat getcwd
    mmap munmap mremap mprotect madvise brk
    futex set_robust_list rseq sched_yield sched_getaffinity exit exit_group restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack setitimer getitimer alarm pause
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage
    getpid gettid getppid getuid geteuid getgid getegid uname sysinfo getrandom
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    recvfrom sendto getsockname
"""
_FILES = "stat lstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents64"

# Landlock's first versions do not see truncation, so opening for anything but reading is refused here too.
_OPEN_TO_CHANGE = 0o3 | 0o100 | 0o1000  # O_ACCMODE, O_CREAT, O_TRUNC
_CLONE_THREAD = 0x10000
# F_SETOWN and its ioctl twins are left out, because they would send signals to other processes.
_FCNTLS = (0, 1, 2, 3, 4, 1030)  # F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC
_IOCTLS = (0x5421, 0x5450, 0x5451)  # FIONBIO, FIONCLEX, FIOCLEX
_AF_UNIX = _SOCK_STREAM = 1

_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _ERRNO, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_MODE_FILTER = _ALL_THREADS = 1
_WHOLE = 0xFFFFFFFF

Condition = tuple[int, int, int]
"""An argument's position, a mask for its low 32 bits, and the value that those must have."""


def install(*, files: bool) -> None:
    code = program(os.uname().machine, os.getpid(), files=files)
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    if syscall("seccomp", _SET_MODE_FILTER, _ALL_THREADS, header):
        raise OSError("seccomp could not be applied to every thread")


def program(machine: str, pid: int, *, files: bool) -> bytes:
    audit_code, numbers = architecture(machine)
    code = [_op(_LOAD, _ARCHITECTURE_AT), _op(_JUMP_IF_EQUAL, audit_code, 1), _op(_RETURN, _KILL)]
    for name, conditions in _allowed(pid, files):
        if name in numbers:
            code += _rule(numbers[name], conditions, _ALLOW)
    # A filter cannot read clone3's flags. Told that it does not exist, the C library falls back to clone.
    code += _rule(numbers["clone3"], [], _ERRNO | errno.ENOSYS)
    return b"".join([*code, _op(_RETURN, _ERRNO | errno.EPERM)])


def _allowed(pid: int, files: bool) -> list[tuple[str, list[Condition]]]:
    rules: list[tuple[str, list[Condition]]] = [(name, []) for name in _HARMLESS.split()]
    rules += [("fcntl", [(1, _WHOLE, command)]) for command in _FCNTLS]
    rules += [("ioctl", [(1, _WHOLE, command)]) for command in _IOCTLS]
    rules += [(name, [(0, _WHOLE, pid)]) for name in ("kill", "tgkill")]
    rules += [
        ("clone", [(0, _CLONE_THREAD, _CLONE_THREAD)]),
        # Only its own limits, which without capabilities it can only lower.
        ("prlimit64", [(0, _WHOLE, 0)]),
        # asyncio needs a pair. A stream pair, unlike a datagram pair, cannot send to any other address.
        ("socketpair", [(0, _WHOLE, _AF_UNIX), (1, 0xF, _SOCK_STREAM)]),
    ]
    if files:
        rules += [(name, []) for name in _FILES.split()]
        rules += [("open", [(1, _OPEN_TO_CHANGE, 0)]), ("openat", [(2, _OPEN_TO_CHANGE, 0)])]
        # For the second filter. Another filter can only take more away.
        rules += [("seccomp", [(0, _WHOLE, _SET_MODE_FILTER), (1, _WHOLE, _ALL_THREADS)])]
    return rules


def _rule(number: int, conditions: list[Condition], verdict: int) -> list[bytes]:
    """Instructions that give the verdict if everything matches, and otherwise go on to whatever follows them."""
    code = [_op(_RETURN, verdict)]
    for position, mask, value in conditions:
        test = [_op(_LOAD, _ARGUMENTS_AT + 8 * position), _op(_AND, mask), _op(_JUMP_IF_EQUAL, value, 0, len(code))]
        code = test + code
    return [_op(_LOAD, _NUMBER_AT), _op(_JUMP_IF_EQUAL, number, 0, len(code)), *code]


def _op(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
