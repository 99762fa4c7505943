"""For each number read, approve in a forked child that gets SIGKILL at that step. Prints the child's exit code."""

import itertools
import os
import signal
import sys

from reharness.app import App
from reharness.promotion.decisions import approve

STEPS = {"open", "os.chmod", "os.mkdir", "os.rename", "os.remove", "subprocess.Popen"}


def die_at(step, folder):
    steps = itertools.count()

    def watch(event, arguments):
        if event in STEPS and folder in repr(arguments) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


if __name__ == "__main__":
    request, folder = sys.argv[1:]
    app = App.open()
    for line in sys.stdin:
        app.store.close()  # a connection must not cross a fork
        if not os.fork():
            die_at(int(line), folder)
            approve(app, request, "Again.")
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
