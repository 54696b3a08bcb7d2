"""Checks that an output is whole, and that it equals its source."""

from typing import Any

from daskpart.errors import InputError
from daskpart.options import split_options
from daskpart.parts.build import dispatch_needs
from daskpart.parts.checksums import check_files
from daskpart.parts.file_records import get_record_bytes
from daskpart.runtime.deferred import deferrable
from daskpart.runtime.job import start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Needs
from daskpart.runtime.read_limits import limit_opening_memory
from daskpart.sources.ambiguity import collect_ambiguities
from daskpart.sources.graph import Graph
from daskpart.sources.opening import open_source
from daskpart.sources.options import SourceOptions
from daskpart.storage import files
from daskpart.storage.manifest import MANIFEST, NATIVE, read_manifest
from daskpart.summary import Summary
from daskpart.verification.cache import check_cache
from daskpart.verification.foreign import check_foreign
from daskpart.verification.halo_edges import check_halo_edges
from daskpart.verification.original_ids import check_original_ids
from daskpart.verification.source import check_against_source
from daskpart.verification.statistics import check_cut_statistics, check_mask_counts
from daskpart.verification.stored import StoredOutput
from daskpart.verification.structure import check_structure, structure_needs
from daskpart.verification.trainers import check_trainer_ids


@deferrable
def verify(out: files.PathArg, source: Any = None, **options: Any) -> Summary:
    """Raise `DamagedOutputError` unless `out` is whole and, given `source`, holds exactly that graph.

    The source is read with the options that the manifest records, unless others are given. An ambiguous source is read
    in the default way, with a warning: the comparison then shows whether the output was written from that reading.
    """
    with collect_ambiguities() as ambiguities:
        return _verify_output(out, source, options, ambiguities)


def _verify_output(out: files.PathArg, source: Any, options: dict[str, Any], ambiguities: list[str]) -> Summary:
    folder = files.resolve(out)
    manifest = read_manifest(folder)
    reading, running = split_options(options, SourceOptions, RunOptions)
    with limit_opening_memory(running.memory_bytes):
        graph = None if source is None else _open_as_recorded(source, reading, manifest.options["source"])
    if graph is None and reading != SourceOptions():
        raise InputError("Options for reading a source need --source.")
    output = StoredOutput(folder, manifest)
    inputs = [files.join(folder, MANIFEST), *([] if graph is None else graph.bulk_paths)]
    with start_job(running, folder, inputs) as job:
        job.reserve(get_record_bytes(len(manifest.files)))
        reading_needs = Needs() if graph is None else dispatch_needs(graph)
        if manifest.layout == NATIVE:
            plan = job.plan(structure_needs(manifest) | reading_needs)
            check_files(job, plan, folder, manifest.files)
            cuts = check_structure(job, plan, output)
            check_halo_edges(job, plan, output)
            check_original_ids(job, plan, output)
            check_cache(job, plan, output)
            check_trainer_ids(job, plan, output)
            if graph is not None:
                check_against_source(job, output, graph.prepare(job))
                check_mask_counts(job, plan, output)
            check_cut_statistics(output, cuts)
        else:
            check_files(job, job.plan(reading_needs), folder, manifest.files)
            if graph is not None:
                check_foreign(job, output, graph.prepare(job), graph.metadata_folder)
        for message in dict.fromkeys(ambiguities):
            job.progress.warn(f"The output matches the default reading of an ambiguous source. {message}")
    return Summary.of(folder, manifest)


def _open_as_recorded(source: Any, given: SourceOptions, recorded: dict[str, Any]) -> Graph:
    changed = {name: value for name, value in vars(given).items() if value != getattr(SourceOptions(), name)}
    return open_source(source, given if isinstance(source, Graph) else SourceOptions(**recorded | changed))
