"""Recognizes the text formats for graphs that are not plain edge tables, so that none is misread as one."""

import re
import shlex
from bisect import bisect
from typing import NamedTuple

from daskpart.errors import InputError
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.options import TableOptions
from daskpart.sources.text.lines import Line, LineSample

_MATRIX_MARKET = re.compile(r"%+MatrixMarket\s+\w+\s+(\w+)\s+\w+(?:\s+([\w-]+))?", re.IGNORECASE)
_KONECT = re.compile(r"%\s*(sym|asym|bip)\s+(\w*(?:weighted|positive|signed|dynamic|rating))\s*")
_DIMACS = re.compile(r"p\s+([a-z]+)(\s+\d+){2,}\s*")
_METIS_HEADER = re.compile(r"\s*(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d{1,3}))?)?\s*", re.ASCII)
_INTEGERS = re.compile(r"(?:\s*+\d{1,18}+\b)*+\s*", re.ASCII)
_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*"[^"]*"\s*:|[\[{]\s*$|\[(?:[-\d\s.]+|"[^"]*")(?:,[^\]]*)\],?\s*$)')
_OTHER_FORMATS = {
    "XML, such as GraphML or GEXF": re.compile(r"\s*<(\?xml|graphml|gexf)\b"),
    "GML": re.compile(r'\s*(graph\s*\[\s*$|Creator\s+")'),
    "Graphviz DOT": re.compile(r'\s*(strict\s+)?(di)?graph(\s+(\w+|"[^"]*"))?\s*\{'),
    "a list of Python tuples": re.compile(r"\s*\[?\((\d+|'[^']*'), ?(\d+|'[^']*')(,.*)?\)[],]?\s*$"),
    "Pajek": re.compile(r"\s*\*(vertices\s+\d|network\s)", re.IGNORECASE),
}


class Preamble(NamedTuple):
    """What the first lines of a Matrix Market or KONECT file declare. The lines after them are a table."""

    format_name: str
    last_line_number: int
    is_symmetric: bool
    is_bipartite: bool


def parse_preamble(path: str, sample: LineSample) -> Preamble | None:
    if not sample.lines or not sample.comments or sample.comments[0].number > sample.lines[0].number:
        return None
    banner, first_line = sample.comments[0].text.strip(), sample.lines[0]
    if match := _MATRIX_MARKET.match(banner):
        layout, symmetry = match[1].lower(), (match[2] or "general").lower()
        if layout != "coordinate" or symmetry not in ("general", "symmetric"):
            raise InputError(
                f"{path} is a Matrix Market file of type '{layout} {symmetry}', which is not supported. Convert it "
                f"with `scipy.io.mmwrite('general.mtx', scipy.sparse.coo_array(scipy.io.mmread({path!r})), "
                "symmetry='general')`."
            )
        is_rectangular = len(set(first_line.text.split()[:2])) > 1
        return Preamble("Matrix Market", first_line.number, symmetry == "symmetric", is_rectangular)
    if match := _KONECT.fullmatch(banner):
        if match[2] == "dynamic":
            raise InputError(
                f"{path} is a dynamic KONECT file, in which a weight of -1 removes an edge. Export the edges of one "
                f"point in time, or pass --skip-lines {first_line.number - 1} to read every event as an edge."
            )
        return Preamble("KONECT", first_line.number - 1, match[1] == "sym", match[1] == "bip")
    return None


def validate_preamble(path: str, preamble: Preamble | None, has_two_node_types: bool, add_reverse: bool) -> None:
    """Raise InputError unless the options give the graph that `preamble` declares."""
    if preamble is None:
        return
    if preamble.is_bipartite and not has_two_node_types:
        raise InputError(
            f"{path} is a {preamble.format_name} file of a bipartite graph: source 1 and destination 1 are different "
            "nodes. Name the two node types, as in --src-type row --dst-type column."
        )
    if preamble.is_symmetric and not add_reverse:
        report_ambiguity(
            InputError(
                f"{path} is a symmetric {preamble.format_name} file, which lists each edge in one direction only. Pass "
                f"--add-reverse for both directions, or --skip-lines {preamble.last_line_number} for the listed one."
            )
        )


def validate_table_format(path: str, sample: LineSample, options: TableOptions, is_edge_table: bool) -> None:
    """Raise InputError if `sample` is in a known format whose lines are not the rows of a table."""
    if not sample.lines:
        return
    _validate_not_dimacs(path, sample.lines)
    if is_edge_table and options.header is None:
        _validate_not_metis(path, sample)
    if options.separator is not None:
        return
    first_text = sample.lines[0].text[:4096]
    if is_edge_table and re.fullmatch(r"\w+::\w+(::[\w.]+)*\s*", first_text) and first_text[0].isdigit():
        raise InputError(
            f"{path} has the separator '::', but only one character is supported. Read each '::' as an empty column: "
            "pass --separator : --no-header --src-column 0 --dst-column 2."
        )
    if _JSON.match(first_text):
        raise InputError(
            f"{path} is JSON or JSON Lines, which is not supported. Convert it to Parquet: for one object on each "
            f"line, `pyarrow.parquet.write_table(pyarrow.json.read_json({path!r}), 'table.parquet')`. "
            "If it is a delimited table, pass --separator."
        )
    for format_name, pattern in _OTHER_FORMATS.items():
        if pattern.match(first_text):
            raise InputError(
                f"{path} is {format_name}, which is not supported. Export the edges as CSV or Parquet. "
                "If it is a delimited table, pass --separator."
            )


def _validate_not_dimacs(path: str, lines: list[Line]) -> None:
    problem_line = next((line for line in lines if not line.text.startswith("c")), lines[0])
    if match := _DIMACS.fullmatch(problem_line.text):
        first_column = 0 if match[1] in ("tw", "td", "ds") else 1  # The PACE variants have no letter before an edge.
        reverse_option = "" if match[1] in ("sp", "max", "min", "asn") else " --add-reverse"
        raise InputError(
            f"{path} is a DIMACS file, which is not supported as such. To read its edges as a table, pass --comment "
            f"cnp --no-header --src-column {first_column} --dst-column {first_column + 1}{reverse_option}."
        )


def _validate_not_metis(path: str, sample: LineSample) -> None:
    if (header := _METIS_HEADER.fullmatch(sample.lines[0].text)) is None:
        return
    has_sizes, has_node_weights, has_edge_weights = (digit == "1" for digit in (header[3] or "").zfill(3))
    first_field, step = has_sizes + has_node_weights * int(header[4] or 1), 1 + has_edge_weights
    if _is_adjacency_list(sample, int(header[1]), int(header[2]), slice(first_field, None, step)):
        fields = "n - 1, $i, $(i + 1)" if has_edge_weights else "n - 1, $i"
        program = f"!/^%/ && n++ {{ for (i = {first_field + 1}; i <= NF; i += {step}) print {fields} }}"
        report_ambiguity(
            InputError(
                f"{path} is a METIS graph file, whose lines are adjacency lists; that format is not supported. Convert "
                f"it with `awk '{program}' {shlex.quote(path)} > edges.txt`. If each line is an edge, pass --no-header."
            )
        )


def _is_adjacency_list(sample: LineSample, node_count: int, edge_count: int, neighbor_fields: slice) -> bool:
    """Whether line i after the first lists the neighbors of node i, symmetrically and within the declared counts."""
    comment_numbers = [line.number for line in sample.comments]
    indexes = [line.number - bisect(comment_numbers, line.number) for line in sample.lines]
    neighbors: dict[int, set[int]] = {}
    for index, line in zip(indexes[1:], sample.lines[1:], strict=True):
        node = index - indexes[0]
        if node > node_count or not _INTEGERS.fullmatch(line.text):
            return False
        neighbors[node] = set(map(int, line.text.split()[neighbor_fields]))
        if not all(1 <= neighbor <= node_count for neighbor in neighbors[node]):
            return False
    last_node = node_count if sample.is_complete else max(neighbors)
    pairs = [(node, other) for node, others in neighbors.items() for other in others if other <= last_node]
    if any(node not in neighbors.get(other, ()) for node, other in pairs):
        return False
    if sample.is_complete:
        return len(pairs) == 2 * edge_count > 0
    degrees = set(map(len, neighbors.values()))
    return len(pairs) > 1 or len(degrees) > 1 or node_count * min(degrees) == 2 * edge_count
