"""The manifest's statistics, which `report` prints and no checksum covers, equal a recount from the parts."""

from itertools import chain

from daskpart.assignment.constraints import Constraint
from daskpart.errors import DamagedOutputError
from daskpart.parts.cut_tally import PartCut, cut_statistics
from daskpart.parts.mask_tally import MaskTally
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.storage import files
from daskpart.storage.manifest import MANIFEST
from daskpart.verification.stored import StoredOutput


def check_cut_statistics(output: StoredOutput, cuts: list[PartCut]) -> None:
    """Compare the manifest with `cuts`, each part's recount. Statistics that an older manifest lacks are skipped."""
    actual, declared = sum(sum(cut.by_source) for cut in cuts), output.manifest.statistics["cut_edges"]
    if actual != declared:
        raise DamagedOutputError(f"{output.folder} has {actual:,} cut edges; its manifest says {declared:,}.")
    for name, expected in cut_statistics(cuts).items():
        if output.manifest.statistics.get(name, expected) != expected:
            raise _create_error(output, name)


def check_mask_counts(job: Job, plan: Plan, output: StoredOutput) -> None:
    manifest = output.manifest
    entries = [entry for entry in manifest.statistics.get("constraints", ()) if entry["mask"] is not None]
    masks = [Constraint(entry["kind"], tuple(entry["types"]), entry["mask"], entry["label"]) for entry in entries]
    counter = MaskTally(output.folder, manifest.ranges, manifest.features, masks)
    counts_by_part = chain.from_iterable(
        job.map("count masks", counter, output.part_groups(plan) if masks else [], plan)
    )
    if list(zip(*counts_by_part, strict=True)) != [tuple(entry["counts"]) for entry in entries]:
        raise _create_error(output, "constraints")


def _create_error(output: StoredOutput, name: str) -> DamagedOutputError:
    path = files.join(output.folder, MANIFEST)
    return DamagedOutputError(f"{path}: the statistic {name!r} differs from a recount of the parts.")
