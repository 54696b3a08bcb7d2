"""Values that arrive in another order than the nodes: indexed pandas objects, and stored assignments."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from raw_graphs import run
from support import run_cli

import daskpart
from daskpart import InputError

TRIANGLE = pd.DataFrame({"src": list("abc"), "dst": list("bca")})
LABELS = pd.Series({"c": 30, "a": 10, "b": 20})
EXPECTED_LABELS = {"a": 10, "b": 20, "c": 30}


def get_node_values(graph, name="y"):
    return {row["id"]: row[name] for row in graph.nodes["_N"]}


def get_owners(output_directory):
    parts = [daskpart.load_partition(output_directory, part, arrays="numpy") for part in range(2)]
    return {raw_id: part.part_id for part in parts for raw_id in part.raw_ids().to_pylist()}


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize("raw_ids", [np.arange(300), np.arange(300) * 1000, np.arange(300).astype(str)])
def test_node_features_are_joined_by_their_index(tmp_path, raw_ids):
    values = pd.Series(np.arange(300), index=raw_ids).sample(frac=1, random_state=0)
    text = pd.concat([values[:100].astype(str), values[100:].astype(str)])
    features = {"y": values, "text": text, "x": pd.DataFrame({"a": values, "b": values / 2})}
    graph = run((raw_ids, np.roll(raw_ids, 1)), tmp_path / "out", node_features=features)
    expected = {key: {"id": key, "y": n, "x": [n, n / 2], "text": str(n)} for n, key in enumerate(raw_ids.tolist())}
    assert {row["id"]: row for row in graph.nodes["_N"]} == expected


def test_node_features_are_joined_by_their_index_on_a_cluster(tmp_path, scheduler):
    graph = run(TRIANGLE, tmp_path / "out", node_features={"y": LABELS}, scheduler=scheduler)
    assert get_node_values(graph) == EXPECTED_LABELS
    daskpart.verify(tmp_path / "out", daskpart.read_graph(TRIANGLE, node_features={"y": LABELS}))


def test_a_column_of_the_node_table_keeps_its_rows(tmp_path):
    nodes = pd.DataFrame({"id": [1, 2, 0], "score": [10, 20, 0]}).sort_values("id")
    graph = run(([0], [1]), tmp_path / "out", node_table=nodes[["id"]], node_features={"y": nodes["score"]})
    assert get_node_values(graph) == {0: 0, 1: 10, 2: 20}


@pytest.mark.parametrize("wrap", [lambda owners: owners, lambda owners: {"part": owners}, pd.Series.to_frame])
def test_owners_with_the_index_of_the_node_table_keep_its_rows(tmp_path, wrap):
    nodes = pd.DataFrame({"id": [1, 2, 0], "part": [0, 1, 0]}).sort_values("id")
    edges, table, owners = ([0], [1]), nodes[["id"]], wrap(nodes["part"])
    for source, options in (
        (edges, {"node_table": table}),
        ({"edges": edges, "nodes": table}, {}),
        (daskpart.read_graph({"edges": edges, "nodes": table}, add_reverse=True), {}),
    ):
        daskpart.dispatch(source, owners, tmp_path / "out", overwrite=True, **options)
        assert get_owners(tmp_path / "out") == {0: 0, 1: 0, 2: 1}


@pytest.mark.parametrize("raw_ids", [list("abc"), [0, 1, 2], [30, 10, 20]])
def test_the_index_that_a_filter_leaves_is_ignored(tmp_path, raw_ids):
    values, options = pd.Series([0, 9, 1, 0]).loc[lambda values: values < 9], {"node_table": {"id": raw_ids}}
    expected = dict(zip(raw_ids, [0, 1, 0], strict=True))
    graph = run((raw_ids, raw_ids), tmp_path / "out", node_features={"y": values}, **options)
    assert get_node_values(graph) == expected
    daskpart.dispatch((raw_ids, raw_ids), values, tmp_path / "given", **options)
    assert get_owners(tmp_path / "given") == expected


@pytest.mark.parametrize("convert", [int, str])
def test_an_ascending_index_that_holds_raw_ids_is_joined(tmp_path, convert):
    raw_ids = list(map(convert, [30, 10, 20]))
    edges, nodes, values = (raw_ids, raw_ids), {"id": raw_ids}, pd.Series({10: 1, 20: 2, 30: 3})
    graph = run(edges, tmp_path / "out", node_table=nodes, node_features={"y": values})
    assert get_node_values(graph) == dict(zip(raw_ids, [3, 1, 2], strict=True))
    with pytest.raises(InputError, match="is not a node"):
        run(edges, tmp_path / "out", node_table=nodes, node_features={"y": values.rename({30: 40})})


@pytest.mark.parametrize("row_order", [[0, 1, 2], [1, 0, 2]])
def test_a_column_in_another_order_than_its_sorted_table_is_refused(tmp_path, row_order):
    frame = pd.DataFrame({"id": [1, 2, 0], "y": [10, 20, 0]})
    nodes, values = frame.sort_values("id")[["id"]], frame["y"].iloc[row_order]
    with pytest.raises(InputError, match=r"in another order.*\.reindex\(nodes\.index\).*\.rename_axis\('id'\)"):
        run(([0], [1]), tmp_path / "out", node_table=nodes, node_features={"y": values})
    for aligned in (values.reindex(nodes.index), pd.Series({2: 20, 1: 10, 0: 0}).rename_axis("id")):
        graph = run(([0], [1]), tmp_path / "out", node_table=nodes, node_features={"y": aligned})
        assert get_node_values(graph) == {0: 0, 1: 10, 2: 20}
    with pytest.raises(InputError, match=r"in another order.*\.reindex\(edges\.index\)"):
        run(TRIANGLE.iloc[[2, 0, 1]], tmp_path / "out", edge_features={"w": values})


def test_an_index_of_times_or_of_endpoints_does_not_contradict_other_columns(tmp_path):
    timed = TRIANGLE.set_axis(pd.date_range("2020", periods=3))
    counts = TRIANGLE.groupby(["src", "dst"]).size()
    for columns in (
        {"src": timed["src"], "dst": timed["dst"].to_numpy()},
        {"src": counts.index.get_level_values(0), "dst": counts.index.get_level_values(1), "count": counts},
    ):
        assert run({"edges": columns}, tmp_path / "out").pairs() == [("a", "b"), ("b", "c"), ("c", "a")]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (list("abz"), "'z' is not a node"),
        (list("aab"), "'a' has a value already"),
        ([0.5, 1.5, 2.5], "IDs are integers or strings"),
        (pd.MultiIndex.from_frame(TRIANGLE), "has 2 levels"),
    ],
)
def test_an_index_that_is_not_the_raw_ids_is_refused(tmp_path, index, message):
    values = pd.Series([10, 20, 30], index=index)
    with pytest.raises(InputError, match=rf"{message}.* pass its \.to_numpy\(\)"):
        run(TRIANGLE, tmp_path / "out", node_features={"y": values})
    assert get_node_values(run(TRIANGLE, tmp_path / "out", node_features={"y": values.to_numpy()})) == EXPECTED_LABELS


def test_an_index_that_lacks_a_node_is_refused(tmp_path):
    with pytest.raises(InputError, match="The first without one is 'b'"):
        run(TRIANGLE, tmp_path / "out", node_features={"y": LABELS[:2]})


def test_edge_features_need_the_index_of_the_edge_table(tmp_path):
    weights = pd.Series([0, 1, 2])
    for edges in (TRIANGLE.iloc[[2, 0, 1]], TRIANGLE.iloc[[0, 2]]):
        for source in (edges, (edges["src"], edges["dst"])):
            graph = run(source, tmp_path / "out", edge_features={"w": weights.reindex(edges.index)})
            assert [row["w"] for row in graph.rows()] == ["abc".index(row["src"]) for row in graph.rows()]
    with pytest.raises(InputError, match=r"not the edge table's.*\.reindex\(edges\.index\)"):
        run(TRIANGLE, tmp_path / "out", edge_features={"w": weights.sort_values(ascending=False)})


@pytest.mark.parametrize("nodes", [{"y": LABELS}, {"y": LABELS.rename_axis("id")}, {"id": list("cab"), "y": LABELS}])
def test_a_dict_of_indexed_columns_is_read_like_a_frame(tmp_path, nodes):
    assert get_node_values(run(TRIANGLE, tmp_path / "out", node_table=nodes)) == EXPECTED_LABELS


@pytest.mark.parametrize(
    "nodes",
    [
        {"id": list("abc"), "y": LABELS},
        {"id": TRIANGLE["src"], "y": LABELS},
        {"x": LABELS.sort_index(), "y": LABELS},
        {"id": [7, 5, 6], "y": pd.Series([1, 2, 3], index=[5, 6, 7])},
        {"id": TRIANGLE["src"], "y": pd.Series([1, 2, 3])[::-1]},
    ],
)
def test_a_dict_of_misaligned_columns_is_refused(nodes):
    with pytest.raises(InputError, match="pandas index that does not match the other columns"):
        daskpart.read_graph(TRIANGLE, node_table=nodes)


def test_slices_of_one_series_are_combined_by_position(tmp_path):
    path = pd.Series([3, 0, 2, 1])
    assert run((path[:-1], path[1:]), tmp_path / "out").pairs() == [(3, 0), (0, 2), (2, 1)]


def test_a_dask_series_is_refused_as_a_feature(tmp_path):
    values = dd.from_pandas(LABELS, npartitions=2)
    with pytest.raises(InputError, match=r"pass its \.compute\(\)"):
        run(TRIANGLE, tmp_path / "out", node_features={"y": values})
    assert get_node_values(run(TRIANGLE, tmp_path / "out", node_features={"y": values.compute()})) == EXPECTED_LABELS


@pytest.mark.parametrize("wrap", [lambda owners: owners, lambda owners: {"part": owners}, pd.Series.to_frame])
@pytest.mark.parametrize("raw_ids", [list("abc"), [0, 1, 2]])
def test_given_owners_are_joined_by_their_index(tmp_path, wrap, raw_ids):
    owners = pd.Series([1, 0, 0], index=raw_ids[::-1], name="part")
    daskpart.dispatch((raw_ids, raw_ids[::-1]), wrap(owners), tmp_path / "out")
    assert get_owners(tmp_path / "out") == owners.to_dict()


@pytest.mark.parametrize("raw_ids", [["a", "ab", "b", ""], [0, 1, 2, 3], [5, 9, 7, 2**40]])
def test_an_assignment_is_refused_for_nodes_in_another_order(tmp_path, raw_ids):
    edges, reordered = (raw_ids, raw_ids[::-1]), {"id": raw_ids[::-1]}
    assignment = daskpart.assign(edges, 2, tmp_path / "owners", method="range", node_table={"id": raw_ids})
    for owners, hint in ((assignment, r"pass dict\(assignment\)"), (tmp_path / "owners", "remove 'raw_id_checksums'")):
        with pytest.raises(InputError, match=f"another row order.*{hint}"):
            daskpart.dispatch(edges, owners, tmp_path / "out", node_table=reordered)

    daskpart.dispatch(edges, {"id": raw_ids, "part": assignment["_N"]}, tmp_path / "by-id", node_table=reordered)
    assert get_owners(tmp_path / "by-id") == dict(zip(raw_ids, [0, 0, 1, 1], strict=True))
    metadata = json.loads((tmp_path / "owners/partition_meta.json").read_text())
    del metadata["raw_id_checksums"]
    (tmp_path / "owners/partition_meta.json").write_text(json.dumps(metadata))
    for owners in (dict(assignment), tmp_path / "owners"):
        daskpart.dispatch(edges, owners, tmp_path / "out", node_table=reordered, overwrite=True)
        assert get_owners(tmp_path / "out") == dict(zip(raw_ids, [1, 1, 0, 0], strict=True))


def test_an_assignment_fits_the_same_nodes_in_other_files(tmp_path):
    TRIANGLE.to_csv(tmp_path / "edges.csv", index=False)
    assert (
        run_cli("assign", tmp_path / "edges.csv", tmp_path / "owners", "--parts", 2, "--method", "range").exit_code == 0
    )
    daskpart.chunk_graph(TRIANGLE, tmp_path / "chunks", 2)
    result = run_cli("partition", tmp_path / "chunks", tmp_path / "out", "--assignment", tmp_path / "owners")
    assert result.exit_code == 0, result.stderr
    assert get_owners(tmp_path / "out") == {"a": 0, "b": 0, "c": 1}
