"""An output's arrays, for checks that read them in pieces."""

from dataclasses import dataclass

import numpy as np

from daskpart.errors import DamagedOutputError, InputError
from daskpart.parts.stored import StoredGraphs, part_array
from daskpart.runtime.plan import Plan
from daskpart.storage import files
from daskpart.storage.manifest import Manifest, part_file
from daskpart.storage.npy import ArrayFile


@dataclass(frozen=True)
class StoredOutput:
    folder: str
    manifest: Manifest

    def damaged(self, part: int, name: str, problem: str) -> DamagedOutputError:
        return DamagedOutputError(f"{files.join(self.folder, part_file(part, name))}: {problem}.")

    def array(self, part: int, name: str) -> ArrayFile:
        if part_file(part, name) not in self.manifest.files:
            raise self.damaged(part, name, "the manifest does not list it")
        try:
            return part_array(self.folder, part, name)
        except InputError as error:
            raise DamagedOutputError(str(error)) from error

    def require(self, holds: np.ndarray | bool, part: int, name: str, problem: str, first_row: int = 0) -> None:
        """Raise unless `holds`, a fact or one fact for each row from `first_row` on, is all true."""
        if not np.all(holds):
            where = f"row {first_row + int(np.argmin(holds))}: " if np.ndim(holds) else ""
            raise self.damaged(part, name, where + problem)

    @property
    def graphs(self) -> StoredGraphs:
        return StoredGraphs(self.folder, self.manifest.ranges, self.manifest.statistics["halo_nodes"])

    def edge_step(self, plan: Plan) -> int:
        """Edges to check at a time: few enough for the processor's cache, unless each read is a request."""
        return plan.batch_rows(16 if files.is_remote(self.folder) else 128)

    def part_groups(self, plan: Plan) -> list[range]:
        return self.graphs.groups(plan)
