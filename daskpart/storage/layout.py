"""Tells a native output from one written for another framework, and says how that one is loaded."""

from daskpart.errors import InputError
from daskpart.storage import files
from daskpart.storage.manifest import NATIVE, Manifest

DGL_CONFIG = "metadata.json"


def how_to_load(manifest: Manifest, folder: str) -> str:
    if files.is_remote(folder):  # Those frameworks read only from a disk.
        return how_to_load(manifest, "FOLDER") + f", after copying {folder} to FOLDER"
    if manifest.layout == "glt":
        options = manifest.options["output"]
        layout = options["graph_formats"][0].upper()
        call = f"graphlearn_torch's DistDataset(edge_dir='in').load({folder!r}, part, input_layout={layout!r})"
        if not options.get("halo_out_edges"):
            return f"{call}, and give the loader edge_dir='in' too: any other direction loses edges without an error"
        has_every_type = manifest.ranges["edge"].counts.all()
        directions = "the same edge_dir" + " ('out' works too)" * bool(has_every_type)
        return (
            f"{call}, and give the loader {directions}. DistSubGraphLoader, and link loaders without "
            "edge_label_index, get each cut edge twice unless you write with --no-halo-out-edges"
        )
    flag = ", use_graphbolt=True" if manifest.layout == "graphbolt" else ""
    return (
        f"dgl.distributed.load_partition({files.join(folder, DGL_CONFIG)!r}, part{flag}), "
        f"or serve that config and open DistGraph({manifest.graph_name!r})"
    )


def require_native(manifest: Manifest, folder: str) -> None:
    if manifest.layout != NATIVE:
        raise InputError(
            f"{folder} is in the {manifest.layout} format, and this needs daskpart's native one. "
            f"Load it with {how_to_load(manifest, folder)}."
        )
