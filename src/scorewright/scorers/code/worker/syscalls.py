"""Linux system calls by name, on x86-64 and arm64."""

import ctypes
import os
import sys
from functools import cache

# From the kernel's asm/unistd_64.h and asm-generic/unistd.h. arm64 lacks the older calls, such as open and poll.
_X86_64 = """
    access=21 alarm=37 brk=12 capset=126 clock_getres=229 clock_gettime=228 clock_nanosleep=230 clone=56 clone3=435
    close=3 dup=32 dup2=33 dup3=292 epoll_create1=291 epoll_ctl=233 epoll_pwait=281 epoll_wait=232 exit=60
    exit_group=231 faccessat=269 faccessat2=439 fcntl=72 fstat=5 futex=202 getcwd=79 getdents64=217 getegid=108
    geteuid=107 getgid=104 getitimer=36 getpid=39 getppid=110 getrandom=318 getrusage=98 getsockname=51 gettid=186
    gettimeofday=96 getuid=102 ioctl=16 kill=62 landlock_add_rule=445 landlock_create_ruleset=444
    landlock_restrict_self=446 lseek=8 lstat=6 madvise=28 mmap=9 mprotect=10 mremap=25 munmap=11 nanosleep=35
    newfstatat=262 open=2 openat=257 pause=34 pipe=22 pipe2=293 poll=7 ppoll=271 prctl=157 pread64=17 prlimit64=302
    pselect6=270 read=0 readlink=89 readlinkat=267 readv=19 recvfrom=45 restart_syscall=219 rseq=334 rt_sigaction=13
    rt_sigprocmask=14 rt_sigreturn=15 sched_getaffinity=204 sched_yield=24 seccomp=317 select=23 sendto=44
    set_robust_list=273 setitimer=38 sigaltstack=131 socketpair=53 stat=4 statx=332 sysinfo=99 tgkill=234 time=201
    times=100 uname=63 write=1 writev=20
"""
_ARM64 = """
    brk=214 capset=91 clock_getres=114 clock_gettime=113 clock_nanosleep=115 clone=220 clone3=435 close=57 dup=23
    dup3=24 epoll_create1=20 epoll_ctl=21 epoll_pwait=22 exit=93 exit_group=94 faccessat=48 faccessat2=439 fcntl=25
    fstat=80 futex=98 getcwd=17 getdents64=61 getegid=177 geteuid=175 getgid=176 getitimer=102 getpid=172
    getppid=173 getrandom=278 getrusage=165 getsockname=204 gettid=178 gettimeofday=169 getuid=174 ioctl=29 kill=129
    landlock_add_rule=445 landlock_create_ruleset=444 landlock_restrict_self=446 lseek=62 madvise=233 mmap=222
    mprotect=226 mremap=216 munmap=215 nanosleep=101 newfstatat=79 openat=56 pipe2=59 ppoll=73 prctl=167 pread64=67
    prlimit64=261 pselect6=72 read=63 readlinkat=78 readv=65 recvfrom=207 restart_syscall=128 rseq=293
    rt_sigaction=134 rt_sigprocmask=135 rt_sigreturn=139 sched_getaffinity=123 sched_yield=124 seccomp=277
    sendto=206 set_robust_list=99 setitimer=103 sigaltstack=132 socketpair=199 statx=291 sysinfo=179 tgkill=131
    times=153 uname=160 write=64 writev=66
"""
_MACHINES = {"x86_64": (0xC000003E, _X86_64), "aarch64": (0xC00000B7, _ARM64)}


def supported() -> bool:
    return sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32


@cache
def architecture(machine: str) -> tuple[int, dict[str, int]]:
    """The code by which seccomp knows the machine, and the numbers of its calls."""
    audit_code, table = _MACHINES[machine]
    return audit_code, {name: int(number) for name, number in (pair.split("=") for pair in table.split())}


def syscall(name: str, *arguments: int | bytes) -> int:
    number = architecture(os.uname().machine)[1][name]
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments)]
    result: int = _libc().syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
