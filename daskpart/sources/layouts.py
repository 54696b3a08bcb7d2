"""Rejects the directories that would give an incomplete or wrong graph if they were read as tables."""

import posixpath
import re
from collections.abc import Collection, Sequence

from daskpart.errors import InputError
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.key_names import parse_endpoint_types, parse_name, parse_word_set, split_words
from daskpart.sources.tables.listing import table_name, tables_in
from daskpart.storage import files

_TOML_HINT = "name its tables in a TOML file"
_OGB_COUNT_FILES = re.compile(r"num[-_](node|edge)[-_](list|dict)\..*|triplet-type-list\..*")
_HEAD_BYTES = 64 << 10

# Words of file names, as `split_words` returns them.
_EDGE_WORDS = parse_word_set("edge edgelist link adjacency")
_NODE_WORDS = parse_word_set(
    "node nodelist vertex vertice label feat feature attr attribute class community cluster embedding emb mask target"
)
_SPLIT_WORDS = parse_word_set("train training val valid validation dev test split")
_DOCUMENTATION_WORDS = parse_word_set(
    "note info about description doc documentation citation source license changelog requirement schema meta metadata "
    "stat statistic summary report log checksum relation owner assignment part partition"
)
# What distinguishes the shards of one table: counters, hashes, `split` suffixes, splits, months and weekdays.
_SHARD_ID = re.compile(r"(?<![a-z])[0-9a-f-]*\d[0-9a-f-]*(?![a-z])|(?<![a-z])[a-z]*\d[a-z]+\d[a-z0-9]*", re.IGNORECASE)
_CALENDAR_WORDS = parse_word_set(
    "january february march april june july august september october november december "
    "jan feb mar apr may jun jul aug sep sept oct nov dec mon tue wed thu fri sat sun "
    "monday tuesday wednesday thursday friday saturday sunday"
)


def _read_head(path: str) -> str:
    with files.open_read(path) as file:
        return file.read(_HEAD_BYTES).decode(errors="replace")


def _get_config_layout(path: str) -> str | None:
    """Return the name of the layout that the file at `path` configures, if it is a known one."""
    suffix = posixpath.splitext(path)[1].lower()
    if suffix not in (".yaml", ".yml", ".json") or not files.exists(path) or files.is_dir(path):
        return None
    head = _read_head(path)
    if suffix == ".json":
        is_gconstruct = re.search(r'"(node_id_col|source_id_col)"\s*:\s*"', head) and re.search(r'"files"\s*:', head)
        return "a GraphStorm gconstruct dataset" if is_gconstruct else None
    if not re.search(r"^dataset_name\s*:", head, re.MULTILINE):
        return None
    return "a DGL CSVDataset" if re.search(r"^edge_data\s*:", head, re.MULTILINE) else "a GraphBolt OnDiskDataset"


def _get_directory_layout(directory: str, depth: int) -> str | None:
    names = sorted(files.list_names(directory))
    if any(map(_OGB_COUNT_FILES.fullmatch, names)):
        return "an OGB dataset"
    if any("__" in name and files.exists(files.join(directory, name, "edge_index.npy")) for name in names):
        return "an IGB dataset"
    configs = [name for name in names if name.lower().endswith((".yaml", ".yml", ".json"))][:8]
    layouts = [_get_config_layout(files.join(directory, name)) for name in configs]
    nested = [files.join(directory, name) for name in ("raw", "processed") if name in names and depth]
    layouts += [_get_directory_layout(path, depth - 1) for path in nested if files.is_dir(path)]
    return next(filter(None, layouts), None)


def validate_layout(path: str, is_directory: bool) -> None:
    """Raise `InputError` if `path` is another tool's dataset, whose node counts and features would be lost."""
    if layout := _get_directory_layout(path, 1) if is_directory else _get_config_layout(path):
        raise InputError(
            f"{path} is {layout}, a layout that daskpart does not read. Give its edge file as the source, with "
            f"--num-nodes or --node-table, or {_TOML_HINT}."
        )


def _is_table_directory(path: str) -> bool:
    """Return whether `path` is a directory with content that is not daskpart's output."""
    return files.is_dir(path) and bool(names := tables_in(path)) and "part0" not in names


def find_unread_tables(directory: str, read_paths: Collection[str], has_node_table: bool) -> list[str]:
    """Return the names of the table files in `directory` that are not among `read_paths`.

    Raise `InputError` for one that may be part of the graph: by its name, or because the graph has no node table.
    """
    unread_names = []
    for name, paths in tables_in(directory).items():
        for path in paths:
            if name.isupper() and path.endswith(".txt"):  # Such as NOTICE.txt.
                continue
            if any(f"{read_path}/".startswith(f"{path}/") for read_path in read_paths):
                continue
            is_file = posixpath.basename(path) != name
            may_be_nodes = not has_node_table and (is_file or parse_name(name).entity is not None)
            words = set(split_words(name))
            is_graph_data = may_be_nodes or not words.isdisjoint(_EDGE_WORDS | _NODE_WORDS | _SPLIT_WORDS)
            if is_graph_data and words.isdisjoint(_DOCUMENTATION_WORDS) and (is_file or _is_table_directory(path)):
                report_ambiguity(
                    InputError(
                        f"{path} may be part of the graph, but only the tables 'edges' and 'nodes' are read. "
                        + ("" if has_node_table else "If it holds the nodes, pass it as --node-table. ")
                        + f"Otherwise merge it into one of those, prefix its name with '_' to skip it, or {_TOML_HINT}."
                    )
                )
            unread_names += [posixpath.basename(path)] * is_file
    return unread_names


def validate_one_table(source: str, paths: Sequence[str], has_column_names: bool) -> None:
    """Raise `InputError` if the names of the files that `source` matches say that they hold different tables."""
    root = posixpath.commonpath([posixpath.dirname(path) for path in paths]).rpartition("/")[2]
    words_by_path, types_by_path = {}, {}
    for path in paths:
        directory, name = posixpath.basename(posixpath.dirname(path)), table_name(path)
        steps = [name] if directory == root or "=" in directory else [directory, name]
        words_by_path[path] = frozenset(word for step in steps for word in split_words(_SHARD_ID.sub(" ", step)))
        types_by_path[path] = next((step for step in steps if parse_endpoint_types(step)), None)
    common_words = frozenset.intersection(*words_by_path.values())
    distinct_words = frozenset.union(*words_by_path.values()) - common_words - _SPLIT_WORDS - _CALENDAR_WORDS
    if len(set(map(len, distinct_words))) == 1 and re.fullmatch(r"\w*aa|a|\w\w", min(distinct_words)):
        distinct_words = frozenset()  # An alphabetic counter, as `split` writes it, or codes such as `ff` and `us`.
    for path, words in words_by_path.items():
        words &= distinct_words
        # Equal column names, or a glob that the user wrote, outweigh names that merely differ.
        is_other_table = not has_column_names and (words & _NODE_WORDS or (words and files.is_dir(source)))
        if is_other_table or types_by_path[path] != types_by_path[paths[0]]:
            other_path = next((other for other in paths if words_by_path[other] != words_by_path[path]), paths[0])
            report_ambiguity(
                InputError(
                    f"{source} would be read as one edge table, but the names {path} and {other_path} suggest "
                    "different tables. Give the edge file, or a glob of edge files, as the source, and any nodes as "
                    "--node-table; or list the paths in a TOML file."
                )
            )
