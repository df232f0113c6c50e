"""Run a check in a forked child."""

import faulthandler
import os
import signal
import sys
import threading
import traceback
import warnings
from contextlib import contextmanager


def passes_in_child(check, seconds=30):
    """Whether `check` returns in a child. One that hangs prints where, and fails."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] == 0
    try:
        faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)
        signal.alarm(seconds)
        check()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


@contextmanager
def repeat_in_background(*tasks):
    """Call each task over and over on a thread of its own. None may raise."""
    stop, errors = threading.Event(), []

    def repeat(task):
        try:
            while not stop.is_set():
                task()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=repeat, args=(task,), daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(30)
    assert not errors
    assert not any(thread.is_alive() for thread in threads)
