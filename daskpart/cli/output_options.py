"""Flags that say what an output holds."""

import click

from daskpart.cli.run_options import option_group

graph_formats_option = click.option(
    "--graph-formats",
    metavar="LIST",
    help="dgl: any of coo,csc,csr. graphbolt: csc alone leaves out what find_edges needs. glt: coo or csc.",
)
drop_feature_option = click.option(
    "--drop-feature", metavar="[TYPE/]NAME", multiple=True, help="Leave this feature out of a foreign format."
)
halo_options = option_group(
    click.option("--halo-hops", type=int, metavar="H", help="Hops of in-edges that each part stores. Default: 1."),
    click.option(
        "--halo-out-edges/--no-halo-out-edges",
        default=None,
        help="Also store the edges that leave owned nodes. Default: for dgl and glt.",
    ),
)
cache_options = option_group(
    click.option(
        "--cache-ratio",
        type=float,
        metavar="R",
        help="native, glt: each part also stores the features of the remote nodes that it will sample most, "
        "up to R times its own nodes.",
    ),
    click.option("--cache-fanouts", metavar="LIST", help="The fan-outs to rank them for. Default: 15,10,5."),
    click.option("--cache-batch-size", type=int, metavar="N", help="The batch size to rank them for. Default: 1024."),
    click.option("--cache-mask", metavar="NAME", help="The seeds to rank them for. Default: train_mask, or all nodes."),
)

output_options = option_group(
    halo_options,
    cache_options,
    graph_formats_option,
    click.option("--store-eids/--no-store-eids", default=None, help="graphbolt: edge IDs. Default: stored."),
    click.option("--store-inner-node/--no-store-inner-node", default=None, help="graphbolt. Default: stored."),
    click.option("--store-inner-edge/--no-store-inner-edge", default=None, help="graphbolt. Default: stored."),
    click.option("--graph-name", metavar="NAME", help="dgl, graphbolt: what DistGraph opens. Default: the source's."),
    click.option(
        "--graphstorm-files/--no-graphstorm-files",
        default=None,
        help="dgl, graphbolt: write raw-ID mappings and GSProcessing's config, and translate hard negatives. "
        "native: keep GSProcessing's files for export. Default: yes.",
    ),
    drop_feature_option,
    click.option(
        "--feature-matrix",
        metavar="[TYPE/]NAME",
        multiple=True,
        help="glt: the feature that is a type's one matrix. Several are joined side by side. "
        "Default: the feature with a usual name, such as feat or x.",
    ),
)
