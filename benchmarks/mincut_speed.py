"""Min-cut on the standard graph, beside METIS, KaMinPar and DGL; and under a memory cap."""

import re

from harness import (
    DASKPART,
    MIB,
    WORK,
    Targets,
    as_one_row_group,
    dgl_random_partition,
    fresh,
    generated,
    measure,
    measure_partitioner,
    median_run,
    standard_graph,
)


def peer(name: str):
    run = measure_partitioner(name, source, 8)
    return run, int(run.stdout.split()[0])


def capped(graph):
    """With no compiled kernels at hand, which is the harder case for memory."""
    command = "partition", as_one_row_group(graph), fresh("out"), "--parts", 8, "--memory", "512MiB"
    return measure(*DASKPART, *command, env={"NUMBA_CACHE_DIR": str(fresh("numba"))})


def printed_cut(run) -> int:
    return int(re.search(r"cut: +([\d,]+)", run.stdout)[1].replace(",", ""))


targets, source, out = Targets(), standard_graph(), WORK / "out"
small = [*DASKPART, "partition", generated("5000-nodes", 5000, 50_000), out, "--parts", 8]
fresh("out")
first = measure(*small, env={"NUMBA_CACHE_DIR": str(fresh("numba"))})
targets.at_most("seconds that the first run spends compiling", first.seconds - median_run(*small).seconds, 15)

ours = median_run(*DASKPART, "assign", source, out, "--parts", 8, "--balance", "nodes")
our_cut = printed_cut(measure(*DASKPART, "partition", source, fresh("parts"), "--parts", 8, "--assignment", out))
fresh("parts")
(metis, metis_cut), (kaminpar, kaminpar_cut) = peer("metis"), peer("kaminpar-default")
targets.show("daskpart assign --balance nodes", f"{ours}, cut {our_cut:,}")
targets.show("METIS", f"{metis}, cut {metis_cut:,}")
targets.show("KaMinPar default", f"{kaminpar}, cut {kaminpar_cut:,}")
targets.at_least("times faster than METIS", metis.seconds / ours.seconds, 4)
targets.at_most("cut as a share of METIS's", our_cut / metis_cut, 1.03)
targets.show("times faster than KaMinPar", f"{kaminpar.seconds / ours.seconds:.2f}")

whole, dgl = median_run(*DASKPART, "partition", source, out, "--parts", 8), dgl_random_partition(source, 8)
targets.show("daskpart partition, all defaults", f"{whole}, cut {printed_cut(whole):,}")
targets.show("DGL partition_graph, random", dgl)
targets.at_least("times faster than DGL", dgl.seconds / whole.seconds, 3)

standard, uniform = capped(source), capped(generated("uniform", 2_000_000, 40_000_000, "--uniform"))
targets.show("one row group, --memory 512MiB, first run", standard)
targets.at_most("  its peak, MiB", standard.peak_bytes / MIB, 512)
targets.at_most("  edges by which its cut differs", abs(printed_cut(standard) - printed_cut(whole)), 0)
targets.show("the same with a uniformly random graph", uniform)
targets.at_most("  its peak, MiB", uniform.peak_bytes / MIB, 512)
fresh("out")
targets.finish()
