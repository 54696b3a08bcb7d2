"""Further hops and out-edges are exactly those that the parts' owned edges imply."""

from functools import partial

from daskpart.errors import DamagedOutputError
from daskpart.parts.options import PLAIN_HALO, HaloShape
from daskpart.parts.reshaping import with_halo
from daskpart.parts.stored import part_array
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.storage.manifest import GRAPH_ARRAYS
from daskpart.verification.stored import StoredOutput


def check_halo_edges(job: Job, plan: Plan, output: StoredOutput) -> None:
    """The owned columns must already be known to be sound: the halo is made again from them, and compared."""
    shape = HaloShape.recorded(output.manifest.options["output"])
    if shape == PLAIN_HALO:
        return
    folder, stated = job.folder("expected"), output.manifest.statistics
    _, implied = with_halo(job, output.graphs, shape, folder)
    for name in ("halo_nodes", "halo_edges"):
        for part, (found, expected) in enumerate(zip(stated[name], implied[name], strict=True)):
            if found != expected:
                raise DamagedOutputError(
                    f"Part {part} of {output.folder} has {found:,} {name.replace('_', ' ')}, "
                    f"where the owned edges imply {expected:,}."
                )
    job.map("check halos", partial(_compare, output, plan, folder), output.part_groups(plan), plan)
    job.free(folder)


def _compare(output: StoredOutput, plan: Plan, folder: str, parts: range) -> None:
    step = plan.batch_rows(16)
    for part in parts:
        for name in (f"{array}.npy" for array in GRAPH_ARRAYS):
            found, expected = output.array(part, name), part_array(folder, part, name)
            for index, pair in enumerate(zip(found.batches(step), expected.batches(step), strict=True)):
                output.require(pair[0] == pair[1], part, name, "the owned edges imply another halo", index * step)
