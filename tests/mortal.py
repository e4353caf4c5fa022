"""A command that can be killed at any point of its work, over and over, without paying for imports again."""

import subprocess
import sys
from contextlib import contextmanager

KILLS = 20
# Forks after the imports, and dies of a timer on its own processor time, with no chance to clean up.
# So the kills land in the work, however busy the machine is.
MORTAL = """
import os, signal, matplotlib.figure, onnx, onnxruntime, sklearn.model_selection, emotone.training
from emotone.cli import main
{setup}
while seconds := input():
    if os.fork():
        _, status, usage = os.wait3(0)
        print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, flush=True)
    else:
        os.dup2(2, 1)
        signal.setitimer(signal.ITIMER_PROF, float(seconds))
        main()
"""


@contextmanager
def mortal(command, environment, setup=""):
    """Gives `live(seconds)`, which runs `emotone COMMAND` for that long, or to its end for 0.

    It returns the exit status, which is negative after a kill, and the processor time used.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    program = [sys.executable, "-c", MORTAL.format(setup=setup), *command]
    with subprocess.Popen(program, env=environment, **pipes) as parent:

        def live(seconds):
            print(seconds, file=parent.stdin)
            status, used = parent.stdout.readline().split()
            return int(status), float(used)

        try:
            yield live
        finally:
            print(file=parent.stdin)
