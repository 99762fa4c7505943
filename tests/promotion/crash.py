"""For each number read, approve in a forked child that gets SIGKILL at that step. Prints the child's exit code."""

import itertools
import os
import signal
import sys

from sqlalchemy import event

from reharness.app import App
from reharness.promotion.decisions import approve

STEPS = {"open", "os.chmod", "os.rename", "subprocess.Popen"}
WRITES = (".reharness-", "commit-tree", "update-ref", "reset")


def die_at(step, app):
    """A step is a write to the folder, to the repository or to the store."""
    steps = itertools.count()

    def count(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    event.listen(app.store.engine, "commit", count)
    sys.addaudithook(lambda name, details: name in STEPS and any(w in repr(details[:2]) for w in WRITES) and count())


if __name__ == "__main__":
    request = sys.argv[1]
    app = App.open()
    for line in sys.stdin:
        app.store.close()  # a connection must not cross a fork
        if not os.fork():
            die_at(int(line), app)
            approve(app, request, "Again.")
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
