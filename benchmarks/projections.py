"""Writes the planner's figures for three large graphs into docs/planning.md. Nothing is run or measured."""

import re
from pathlib import Path

import numpy as np
from dask.utils import format_bytes

from daskpart.assignment.options import AssignOptions
from daskpart.parts.options import OutputOptions
from daskpart.projection.imagined import imagined_graph
from daskpart.projection.result import Projection
from daskpart.projection.whole_job import project
from daskpart.runtime.plan import Budget

PAGE = Path(__file__).parent.parent / "docs" / "planning.md"
GIB = 1 << 30
MASK = np.zeros((), bool)

papers = imagined_graph(
    {"paper": 111_059_956},
    {("paper", "cites", "paper"): 1_615_685_872},
    {"paper": {"feat": np.zeros(128, np.float32), "train_mask": MASK}},
)
mag = imagined_graph(
    {"paper": 121_751_666, "author": 122_383_112, "institution": 25_721},
    {
        ("paper", "cites", "paper"): 1_297_748_926,
        ("author", "writes", "paper"): 386_022_720,
        ("author", "affiliated_with", "institution"): 44_592_586,
    },
    {"paper": {"feat": np.zeros(768, np.float16), "train_mask": MASK}},
)
huge = imagined_graph(
    {"node": 2 * 10**9}, {("node", "link", "node"): 10**11}, {"node": {"feat": np.zeros(128, np.float16)}}
)
JOBS = {
    "papers100M": (papers, 8, Budget(32 * GIB, 16)),
    "MAG240M": (mag, 16, Budget(44 * GIB, 8, 8, is_cluster=True)),
    "100B edges": (huge, 256, Budget(176 * GIB, 8, 64, is_cluster=True)),
}


def cells(own: Projection) -> dict[str, str]:
    is_cluster = own.budget.is_cluster
    return {
        "Tasks": f"{own.total('tasks'):,}",
        "Scheduler rounds": f"{own.total('rounds'):,}",
        "Files written": f"{own.total('files'):,}",
        "Bytes read and written": format_bytes(own.total("moved_bytes")),
        "Range reads in shuffles": f"{own.total('shuffle_reads'):,}",
        "Results sent to the driver": format_bytes(own.total("returned_bytes")) if is_cluster else "same process",
        "Memory per worker": format_bytes(own.worker_bytes),
        "Least budget per worker": format_bytes(own.least_bytes),
        "Memory of the driver": format_bytes(own.driver_bytes) if is_cluster else "same process",
        "Peak scratch": format_bytes(own.scratch_bytes),
        "Output": format_bytes(own.output_bytes),
    }


def table(method: str) -> str:
    columns = [
        cells(project(graph, budget, AssignOptions(parts, method), OutputOptions()))
        for graph, parts, budget in JOBS.values()
    ]
    rows = [[f"Projected, `--method {method}`", *JOBS], ["---", *["--:"] * len(JOBS)]]
    rows += [[name, *(column[name] for column in columns)] for name in columns[0]]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


page = PAGE.read_text()
for method in ("mincut", "random"):
    page, count = re.subn(rf"\| Projected, `--method {method}`.*\n(\|.*\n)*", table(method), page)
    assert count == 1, f"{PAGE} has no table for {method}"
PAGE.write_text(page)
