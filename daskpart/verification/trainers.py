"""Checks that each `trainer_id` names a trainer of its row's own part, and reads the nodes' back."""

from functools import partial

import numpy as np

from daskpart.errors import DamagedOutputError
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.storage.manifest import KINDS, TRAINER_ID, Kind
from daskpart.verification.original_ids import flat_input_ids
from daskpart.verification.stored import StoredOutput


def _find_trainer_file(output: StoredOutput, kind: Kind) -> str:
    names = [stored.file for stored in output.manifest.features[kind] if stored.name == TRAINER_ID]
    if len(names) != 1:
        raise DamagedOutputError(f"{output.folder} was cut for trainers, but its {kind}s have no {TRAINER_ID!r}.")
    return names[0]


def _validate_trainer_ids(output: StoredOutput, part: int, name: str, ids: np.ndarray, first_row: int) -> None:
    is_in_part = ids // output.manifest.trainers_per_part == part
    output.require(is_in_part, part, name, "this trainer belongs to another part", first_row)


def _check_parts(output: StoredOutput, names: list[str], batch_rows: int, parts: range) -> None:
    for part in parts:
        for name in names:
            for index, ids in enumerate(output.array(part, name).batches(batch_rows)):
                _validate_trainer_ids(output, part, name, ids, index * batch_rows)


def check_trainer_ids(job: Job, plan: Plan, output: StoredOutput) -> None:
    if output.manifest.trainers_per_part > 1:
        names = [_find_trainer_file(output, kind) for kind in KINDS if output.manifest.types(kind)]
        task = partial(_check_parts, output, names, plan.batch_rows(32))
        job.map("check trainer IDs", task, output.part_groups(plan), plan)


def stored_trainers(output: StoredOutput, plan: Plan) -> np.ndarray:
    manifest, name = output.manifest, _find_trainer_file(output, "node")
    trainer = np.empty(manifest.ranges["node"].total, np.uint16)
    for part in range(manifest.num_parts):
        file, row = output.array(part, name), 0
        for flat_ids in flat_input_ids(output, "node", part, plan.batch_rows(32)):
            ids = file.read(row, row + len(flat_ids))
            _validate_trainer_ids(output, part, name, ids, row)
            trainer[flat_ids] = ids
            row += len(ids)
    return trainer
