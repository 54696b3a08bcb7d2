"""A dry run writes nothing, refuses as a real run does, and foresees what one takes."""

import gzip
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli, run_python

import daskpart
from daskpart.assignment.options import AssignOptions
from daskpart.parts.options import OutputOptions
from daskpart.projection.imagined import imagined_graph
from daskpart.projection.whole_job import project
from daskpart.runtime.job import Job
from daskpart.runtime.plan import MIB, Budget

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"
NODES, EDGES = 5_000, 100_000


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("dry") / "graph"
    daskpart.generate(path, num_nodes=NODES, num_edges=EDGES, feature_dim=16, classes=3, progress=False)
    return path


@pytest.fixture(scope="module")
def edges():
    ends = np.random.default_rng(0).integers(0, NODES, (2, EDGES))
    return pd.DataFrame({"src": np.sort(ends[0]), "dst": ends[1], "weight": ends[1] / 7})


def imagined(nodes, edges):
    return imagined_graph({"n": nodes}, {("n", "e", "n"): edges}, {"n": {"feat": np.zeros(64, np.float32)}})


@pytest.mark.parametrize("command", ["partition", "assign"])
def test_nothing_is_written(source, tmp_path, command):
    result = run_cli(command, source, tmp_path / "out", "--parts", 4, "--scratch", tmp_path / "scratch", "--dry-run")
    assert result.exit_code == 0
    assert "5,000 nodes and 100,000 edges in 4 parts" in result.stdout
    assert ("build graphs" in result.stdout) == (command == "partition")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("flags", [(), ("--method", "random", "--cache-ratio", 0.1)])
def test_a_budget_is_refused_as_in_a_real_run_with_the_least_that_would_do(source, tmp_path, flags):
    job = ["partition", source, tmp_path / "out", "--parts", 4, *flags, "--memory"]
    dry, real = run_cli(*job, "200MiB", "--dry-run"), run_cli(*job, "200MiB")
    assert (dry.exit_code, dry.stderr) == (2, real.stderr)
    least = int(re.search(r"--memory (\d+)MiB", dry.stderr)[1])
    assert f"the least that would do is {least}MiB" in run_cli(*job, f"{least}MiB", "--dry-run").stdout
    assert run_cli(*job, f"{least - 1}MiB", "--dry-run").exit_code == 2


@pytest.mark.parametrize(
    "options",
    [
        {"halo_hops": 2, "halo_out_edges": True, "cache_ratio": 0.5},
        {"add_reverse": True, "drop_dangling": True, "trainers_per_part": 2},
        {"format": "dgl", "graph_formats": "coo,csr"},
        {"format": "graphbolt"},
        {"format": "glt", "cache_ratio": 0.5},
    ],
    ids=str,
)
def test_stages_tasks_and_output_are_those_of_a_real_run(source, tmp_path, monkeypatch, options):
    ran, real_map = [], Job.map

    def recording_map(job, stage, task, items, *rest, **more):
        ran.extend([(stage, len(items))] * bool(items))
        return real_map(job, stage, task, items, *rest, **more)

    monkeypatch.setattr(Job, "map", recording_map)
    options = {"parts": 4, "method": "random", "workers": 2, "progress": False, **options}
    projection = daskpart.partition(source, tmp_path / "out", dry_run=True, **options)
    assert ran == []
    summary = daskpart.partition(source, tmp_path / "out", **options)
    assert [(stage.name, stage.tasks) for stage in projection.stages if stage.tasks] == ran
    assert projection.output_bytes == pytest.approx(summary.num_bytes, rel=0.1)


MEASURE = """
import sys
sys.path.insert(0, sys.argv[1])
from harness import DASKPART, Path, measure
run = measure(*DASKPART, *sys.argv[3:], scratch=Path(sys.argv[2]))
print(run.peak_bytes, run.scratch_bytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the libraries' own memory is that on Linux")
def test_memory_and_scratch_agree_with_a_real_run(source, tmp_path):
    """The halo makes both far larger than those of a process that does nothing."""
    options = {"parts": 2, "method": "random", "halo_hops": 2, "workers": 2}
    daskpart.partition(source, tmp_path / "compiles", progress=False, **options)
    graph, out = tmp_path / "graph", tmp_path / "out"
    daskpart.generate(graph, num_nodes=300_000, num_edges=16_000_000, feature_dim=8, uniform=True, progress=False)
    projection = daskpart.partition(graph, out, dry_run=True, **options)
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    memory, scratch = map(int, run_python(MEASURE, BENCHMARKS, tmp_path, "partition", graph, out, *flags).split())
    assert memory == pytest.approx(projection.worker_bytes, rel=0.25)
    assert scratch == pytest.approx(projection.scratch_bytes, rel=0.25)


@pytest.mark.parametrize("name", ["edges.csv", "edges.csv.gz", "edges.parquet"])
def test_counts_that_the_input_lacks_are_marked_as_estimates(edges, tmp_path, name):
    if name.endswith("parquet"):
        edges.to_parquet(tmp_path / name)
    else:
        with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wt") as file:
            edges.to_csv(file, index=False)
    projection = daskpart.partition(tmp_path / name, tmp_path / "out", parts=4, dry_run=True)
    assert (projection.num_nodes, projection.num_edges) == pytest.approx((NODES, EDGES), rel=0.1)
    assert str(projection).startswith("Dry run: about ")
    assert all(stage.is_estimate for stage in projection.stages)


def test_ids_that_grow_along_a_file_are_not_counted_from_its_start(tmp_path):
    reached = 1 + np.arange(EDGES) * NODES // EDGES
    np.savetxt(tmp_path / "edges.txt", np.random.default_rng(0).integers(0, reached, (2, EDGES)).T, "%d")
    assert daskpart.assign(tmp_path / "edges.txt", 4, dry_run=True).num_nodes >= NODES


def test_tables_with_string_ids_and_lists(edges, tmp_path):
    ids = [f"user-{number}" for number in range(NODES)]
    nodes = pd.DataFrame({"id": ids, "feat": list(np.ones((NODES, 32), np.float32))})
    nodes.to_parquet(tmp_path / "nodes.parquet")
    edges.assign(src=np.take(ids, edges.src), dst=np.take(ids, edges.dst)).to_parquet(tmp_path / "edges.parquet")
    options = {"out": tmp_path / "out", "parts": 4, "method": "range", "progress": False}
    projection = daskpart.partition(tmp_path, dry_run=True, **options)
    assert (projection.num_nodes, projection.num_edges, projection.are_counts_exact) == (NODES, EDGES, True)
    assert "encode IDs" in str(projection)
    assert projection.output_bytes == pytest.approx(daskpart.partition(tmp_path, **options).num_bytes, rel=0.1)


def test_given_owners_tell_the_parts(source, tmp_path):
    owners = daskpart.assign(source, 3, tmp_path / "owners", method="range", progress=False)
    for form in (owners, tmp_path / "owners", owners.owner, dict(owners)):
        assert daskpart.dispatch(source, form, tmp_path / "out", dry_run=True).num_parts == 3
    with pytest.raises(daskpart.InputError, match="--parts"):
        daskpart.dispatch(source, next((tmp_path / "owners").glob("*.txt")), tmp_path / "out", dry_run=True)


def test_a_cluster_gives_the_budget_and_takes_features_through_scratch(source, tmp_path, scheduler):
    local, cluster = (
        daskpart.partition(source, tmp_path / "out", parts=4, scheduler=address, dry_run=True)
        for address in (None, scheduler)
    )
    assert "on 2 workers of 1 thread" in str(cluster)
    assert cluster.budget.process_bytes == pytest.approx(0.7 * 2048 * MIB)
    moving = [next(s for s in own.stages if s.name == "move features").scratch_bytes for own in (local, cluster)]
    assert moving[1] - moving[0] >= NODES * 16 * 4


def test_a_hundred_billion_edges():
    graph, budget = imagined(2 * 10**9, 10**11), Budget(200 << 30, 8, 64, is_cluster=True)
    projection = project(graph, budget, AssignOptions(256), OutputOptions())
    assert projection.scratch_bytes >= 24 * 10**11
    assert projection.worker_bytes <= budget.process_bytes
    with pytest.raises(daskpart.InputError, match=r"needs \d+MiB on a worker"):
        project(graph, Budget(64 << 30, 8, 64, is_cluster=True), AssignOptions(256), OutputOptions())


@given(
    nodes=st.sampled_from([0, 1, 1000, 10**6, 5 * 10**7]),
    degree=st.sampled_from([0, 1, 20, 500]),
    method=st.sampled_from(["mincut", "random"]),
    parts=st.sampled_from([1, 8, 1024]),
    threads=st.sampled_from([1, 2, 16]),
    is_cluster=st.booleans(),
    spare=st.sampled_from([0, 40 * MIB, 1 << 32]),
)
def test_no_stage_passes_a_budget_that_was_accepted(nodes, degree, method, parts, threads, is_cluster, spare):
    def within(process_bytes):
        budget = Budget(process_bytes, threads, 4 if is_cluster else 1, is_cluster)
        return project(imagined(nodes, nodes * degree), budget, AssignOptions(parts, method), OutputOptions())

    budget = within(1 << 40).least_bytes + spare
    assert within(budget).worker_bytes <= budget
