"""From a finished native output to a foreign one."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

from daskpart.errors import InputError
from daskpart.formats.convert import TARGETS, check_target, convert
from daskpart.options import split_options
from daskpart.parts.checksums import check_files
from daskpart.parts.options import OutputOptions
from daskpart.runtime.deferred import deferrable
from daskpart.runtime.fingerprint import fingerprint
from daskpart.runtime.job import start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Needs
from daskpart.storage import files
from daskpart.storage.manifest import MANIFEST, NATIVE, read_manifest
from daskpart.storage.output import staged_output
from daskpart.summary import Summary


@deferrable
def export(out: files.PathArg, dest: files.PathArg, format: str | None = None, **options: Any) -> Summary:
    """Write the native output `out` to `dest` in another format. Its halo is kept unless options say otherwise."""
    if not isinstance(format, str) or format not in TARGETS:
        raise InputError(f"--format must be one of {', '.join(TARGETS)}, not {format!r}.")
    writing, running = split_options({**options, "format": format}, OutputOptions, RunOptions)
    folder = files.resolve(out)
    native = read_manifest(folder)
    if native.layout != NATIVE:
        raise InputError(
            f"{folder} is in the {native.layout} format, and only a native output can be exported. "
            f"Partition its source again with --format {format}."
        )
    if os.path.realpath(folder) == os.path.realpath(files.resolve(dest)):
        raise InputError(f"Exporting {folder} onto itself would destroy it. Choose another folder.")
    if writing.has_graphstorm_files and native.options["output"].get("graphstorm_files") is False:
        if writing.graphstorm_files:
            raise InputError(f"{folder} was written with --no-graphstorm-files. Partition its source again without it.")
        writing = replace(writing, graphstorm_files=False)
    check_target(native, writing)
    inputs = [files.join(folder, MANIFEST)]  # It has every other file's checksum.
    name = fingerprint(None, replace(writing, overwrite=False), inputs)
    with staged_output(dest, MANIFEST, writing.overwrite, name) as output, start_job(running, output, inputs) as job:
        if output.is_finished:
            return Summary.of(output.path, read_manifest(output.path))
        output.claim(TARGETS[format].config)
        # Damage must not be copied under fresh checksums.
        check_files(job, job.plan(Needs()), folder, native.files)
        manifest = job.once("parts", partial(convert, job, folder, native, writing, output.staging), output.staging)
        with job.progress.stage("flush to disk", 1):
            output.commit(manifest.to_json(), manifest.files)
    return Summary.of(output.path, manifest)
