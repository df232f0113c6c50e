"""Run work in a subprocess, because only a process can be stopped inside a C function."""

import atexit
import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain_sala.concurrency.locks import Lock


class WorkerProcess:
    """A Python script that prints a line when ready, then one JSON line for each that it reads.

    It starts on the first call, and again after a call that killed it.
    """

    def __init__(self, script: Path) -> None:
        self._script = script
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = Lock()
        atexit.register(self._stop_process)

    def call(self, request: Any, timeout: float) -> Any:
        """Return the script's response to `request`.

        Raises:
            TimeoutError: There was no response within `timeout` seconds.
            ChildProcessError: The process exited before it responded.
        """
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop_process()
                self._process = self._start_process()
            process, line = self._process, b""
            assert process.stdin and process.stdout
            deadline = time.monotonic() + timeout
            timer = threading.Timer(timeout, process.kill)
            timer.start()
            try:
                with suppress(BrokenPipeError):
                    process.stdin.write(json.dumps(request).encode() + b"\n")
                    process.stdin.flush()
                    line = process.stdout.readline()
            finally:
                timer.cancel()
                if not line.endswith(b"\n"):
                    self._stop_process()
        if line.endswith(b"\n"):
            return json.loads(line)
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{self._script.name} did not respond within {timeout} seconds")
        raise ChildProcessError(f"{self._script.name} exited with status {process.returncode}")

    def _start_process(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", self._script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert process.stdout
        process.stdout.readline()  # The script's imports do not count against the timeout.
        return process

    def _stop_process(self) -> None:
        if process := self._process:
            self._process = None
            # Leaving the block closes the pipes. Reading them would hang in a forked child.
            with suppress(BrokenPipeError), process:
                process.kill()
