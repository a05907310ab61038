"""The server's end of one worker process: the board, the socket and the process itself."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
from array import array
from contextlib import ExitStack, suppress
from pathlib import Path

from scorewright.scorers.code.worker import wire

_LAUNCH = Path(__file__).with_name("worker") / "launch.py"
_MAX_LAST_WORDS_BYTES = 65_536
_ENVIRONMENT = {
    # The same run gets the same score on any worker.
    "TZ": "UTC",
    "PYTHONHASHSEED": "0",
    # Thread pools and their arenas would use up the address space that the memory limit counts.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "JOBLIB_MULTIPROCESSING": "0",
}


class Process:
    """On Linux the process dies with the thread that started it, so that must be the event loop's."""

    def __init__(self) -> None:
        self.last_words = b""
        self._killed = False
        # Some builds of Python cannot start without their library path.
        inherited = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with ExitStack() as stack:
            self._board = _anonymous_file()
            stack.callback(os.close, self._board)
            os.ftruncate(self._board, wire.REQUEST_AT)
            self._socket, theirs = socket.socketpair()
            stack.enter_context(self._socket).setblocking(False)
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-S", "-P", "-B", "-X", "utf8", _LAUNCH, str(self._board)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=theirs.fileno(),
                    pass_fds=[self._board],
                    env=_ENVIRONMENT | inherited,
                    cwd="/",
                    start_new_session=True,
                )
            self._resources = stack.pop_all()

    def send(self, count: int, request: bytes) -> None:
        counters = array("q", [0] * wire.COUNTERS)
        counters[wire.REQUESTED], counters[wire.STARTED_US] = count, wire.NOT_STARTED
        os.pwrite(self._board, counters, 0)
        rest = memoryview(request)
        while rest:
            rest = rest[os.pwrite(self._board, rest, wire.REQUEST_AT + len(request) - len(rest)) :]
        self.last_words = b""
        # If the worker is gone, the next wait says so.
        with suppress(ConnectionError, BlockingIOError):
            self._socket.send(wire.GO)

    async def wait(self, deadline: float) -> bytes | None:
        """DONE or SPENT; nothing if the worker has ended or babbles; None when the loop's clock passes the deadline."""
        loop = asyncio.get_running_loop()
        while len(self.last_words) < _MAX_LAST_WORDS_BYTES:
            try:
                data = self._socket.recv(_MAX_LAST_WORDS_BYTES)
            except BlockingIOError:
                if loop.time() >= deadline:
                    return None
                await self._readable(deadline)
                continue
            except ConnectionError:
                break
            if data[-1:] in (wire.DONE, wire.SPENT, b""):
                return data[-1:]
            self.last_words += data
        return b""

    def counter(self, index: int) -> int:
        return int.from_bytes(os.pread(self._board, 8, 8 * index), sys.byteorder, signed=True)

    def replies(self) -> bytes:
        size = min(max(self.counter(wire.REPLIED_BYTES), 0), wire.MAX_REPLIES_BYTES)
        return os.pread(self._board, size, wire.REPLIES_AT)

    def output(self) -> str:
        printed = max(self.counter(wire.PRINTED_BYTES), 0)
        return wire.printed_text(os.pread(self._board, min(printed, wire.MAX_OUTPUT_BYTES), wire.OUTPUT_AT), printed)

    def signal(self, number: int) -> None:
        # Only `end` reaps the process, so until then its id cannot pass to another.
        if not self._killed:
            self._killed = number == signal.SIGKILL
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if self._killed else os.kill)(self._child.pid, number)

    async def end(self) -> int:
        self.signal(signal.SIGKILL)
        # Polling needs no thread and no child watcher, which differs between event loops.
        while (status := self._child.poll()) is None:  # noqa: ASYNC110
            await asyncio.sleep(0.002)
        return status

    def close(self) -> None:
        self._resources.close()

    async def _readable(self, deadline: float) -> None:
        # Not sock_recv under a timeout, which can lose a byte that arrives together with the timeout.
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket.fileno(), woken.set)
        timer = loop.call_at(deadline, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            loop.remove_reader(self._socket.fileno())


def _anonymous_file() -> int:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.memfd_create("scorewright-board")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
