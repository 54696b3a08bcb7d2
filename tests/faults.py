"""Real faults at chosen stages: a driver or a worker gets a signal while the stage runs."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr

from daskpart.assignment.mincut import level
from daskpart.cli import commands, main
from daskpart.runtime.progress import Progress

# Levels above this are sharded, so that a graph of a few thousand edges passes through every stage of min-cut.
SMALL_ENTRIES = 3000


def striking(strike):
    """Stands in for `Progress.stage`, and calls `strike(n)` once in stage n: after its first task, if it has tasks."""
    stage, started = Progress.stage, []

    @contextmanager
    def struck_stage(self, name, total):
        started.append(name)
        waiting = [len(started) - 1]

        def advance():
            if waiting:
                strike(waiting.pop())

        with stage(self, name, total):
            yield advance
            advance()

    return struck_stage


def kill_drivers(runs, stop=signal.SIGKILL):
    """Each run is (stage number, command-line arguments), and gets a process. Returns their exit codes and logs."""
    runs = [(number, list(map(str, arguments))) for number, arguments in runs]
    done = subprocess.run([sys.executable, __file__, json.dumps([int(stop), runs])], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]


def stages_in(log):
    return [line.partition(": ")[0] for line in log.splitlines() if " done in " in line]


def kept_in(log):
    return [line.partition(": ")[0] for line in log.splitlines() if line.endswith("kept from an earlier run")]


def _drive(stop, number, arguments):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(writing, sys.stderr.fileno())
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit it ignored.
        Progress.stage = striking(lambda n: n == number and os.kill(os.getpid(), stop))
        sys.argv[1:] = arguments
        main()
    os.close(writing)
    with open(reading) as pipe:
        log = pipe.read()
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), log]), flush=True)


if __name__ == "__main__":
    level.SMALL_ENTRIES = SMALL_ENTRIES
    stop, runs = json.loads(sys.argv[1])
    if len(runs) > 2:  # Load the kernels once, rather than in every child.
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
            command, source, _, *flags = runs[0][1]
            commands([command, source, folder, *flags], standalone_mode=False)
        sys.stdout.flush()
    for run in runs:
        _drive(stop, *run)
