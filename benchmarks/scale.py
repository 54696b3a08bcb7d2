"""Resuming, more workers, more parts and larger graphs. Name the sections to run; `billion` runs only if named."""

import shutil
import signal
import statistics
import subprocess
import sys
import time

from dry_run import compare
from harness import DASKPART, WORK, Targets, fresh, generated, loopback_cluster, measure, median_run, standard_graph

GIB = 1 << 30
OUT = WORK / "out"


def job(source, *flags):
    return [*DASKPART, "partition", source, OUT, "--parts", 8, *flags]


def resume():
    whole = median_run(*job(standard_graph()))
    fresh("out")
    with subprocess.Popen(list(map(str, job(standard_graph(), "--quiet")))) as doomed:
        time.sleep(0.8 * whole.seconds)
        doomed.kill()
    assert doomed.returncode == -signal.SIGKILL
    rerun = measure(*job(standard_graph()))
    measure(*DASKPART, "verify", OUT, "--source", standard_graph())
    targets.show("the standard job; its rerun after a kill at 80%", f"{whole}; {rerun}")
    targets.at_most("  share of a whole run", rerun.seconds / whole.seconds, 0.5)


def parts():
    few, many = (median_run(*job(standard_graph(), "--method", "random", "--parts", n)) for n in (8, 1024))
    targets.show("--method random, 8 parts; 1,024 parts", f"{few}; {many}")
    targets.at_most("  ratio", many.seconds / few.seconds, 2)


def workers():
    """A worker of 1.5 GiB has a budget of 1,075 MiB. The graph is 3.5 GiB, and its finest level 1.2."""
    source = generated("fourfold", 8_000_000, 160_000_000)

    def timed(count):
        if count == 0:
            return median_run(*job(source), repeats=1).seconds
        with loopback_cluster(count, "1.5GiB") as cluster:
            address = "--scheduler", cluster.scheduler_address
            fresh("out")
            measure(*job(generated("tiny", 300_000, 3_000_000), *address))  # Workers load their kernels.
            return median_run(*job(source, *address), repeats=1).seconds

    turns = [[timed(count) for count in (0, 1, 2)] for _ in range(3)]  # In turn, so that drift hits all alike.
    targets.show("each turn: threads, one worker, two", [[round(seconds, 1) for seconds in turn] for turn in turns])
    threads, one, two = map(statistics.median, zip(*turns, strict=True))
    targets.show("160M edges: one worker, two, threads", f"{one:.1f}, {two:.1f}, {threads:.1f} s")
    targets.at_least("  two workers: times faster than one", one / two, 1.6)
    targets.at_most("  two workers: times the threads' time", two / threads, 1.5)


def tenfold():
    standard = median_run(*job(standard_graph(), "--memory", "2GiB"))
    large = compare(targets, generated("tenfold", 20_000_000, 400_000_000), "--memory", "2GiB")
    targets.show("--memory 2GiB: the standard graph; ten times that", f"{standard}; {large}")
    targets.at_most("  ratio", large.seconds / standard.seconds, 13)


def billion():
    if shutil.disk_usage(fresh("out").parent).free < 40 * GIB:
        sys.exit(f"A billion edges need 40 GiB free in {WORK}.")
    source = generated("billion", 50_000_000, 1_000_000_000, "--feature-dim", 0)

    def verify(out):
        checked = measure(*DASKPART, "verify", out, "--source", source, "--memory", "4GiB")
        targets.show("verify --source of a billion edges, --memory 4GiB", checked)
        targets.at_most("  its peak, GiB", checked.peak_bytes / GIB, 4)

    print(compare(targets, source, "--memory", "4GiB", then=verify).stdout)
    fresh("billion")


if __name__ == "__main__":
    targets = Targets()
    fresh("out")
    measure(*job(generated("tiny", 300_000, 3_000_000)))  # Compiles the kernels.
    sections = {section.__name__: section for section in (resume, parts, workers, tenfold, billion)}
    for name in sys.argv[1:] or list(sections)[:-1]:
        sections[name]()
    fresh("out")
    targets.finish()
