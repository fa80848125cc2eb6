"""Run tfmatrix with the stub backend, and signal it just before its nth change to a file.

Usage: signalled.py SIGNAL N FOLDER COMMAND..., where only changes in FOLDER count.
"""

import itertools
import os
import sys

from stub_backend import main

how, moment, folder = sys.argv[1:4]
del sys.argv[1:4]
changes = itertools.count(1)


def watch(event, details):
    if event in ("os.rename", "os.link"):
        path = details[1]
    elif event == "os.remove" or (event == "open" and details[2] & os.O_CREAT):
        path = details[0]
    else:
        return
    if os.path.abspath(str(path)).startswith(folder) and next(changes) == int(moment):
        os.kill(os.getpid(), int(how))


sys.addaudithook(watch)
sys.exit(main())
