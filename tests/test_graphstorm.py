"""What GraphStorm looks for beside DistDGL's config, and sources that only tables can express."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from frameworks import dgl_job, needs_dgl, run_peer
from reference import citations
from support import part_bytes, run_cli

import daskpart
from daskpart import api

WRITES = ("author", "writes", "paper")
CONFIG = {
    "graph": {
        "edges": [
            {
                "source": {"type": "author"},
                "relation": {"type": "writes"},
                "dest": {"type": "paper"},
                "features": [{"column": "c", "name": "hard", "transformation": {"name": "edge_dst_hard_negative"}}],
            }
        ]
    }
}


def processed(folder, top_id=59):
    """A source with what GSProcessing adds to the chunked format."""
    example = citations()
    hard = np.random.default_rng(1).integers(-1, 60, (len(example.edges[WRITES]), 3))
    hard[0] = -1, 0, top_id
    example.edge_feats[WRITES]["hard"] = hard
    source = example.write(folder)
    (source / "launch_arguments.json").write_text(json.dumps({"config_filename": "graph.json"}))
    (source / "graph_with_transformations.json").write_text(json.dumps(CONFIG))
    (mappings := source / "raw_id_mappings" / "paper" / "parquet").mkdir(parents=True)
    pq.write_table(pa.table({"orig": [f"p{i}" for i in range(60)], "new": range(60)}), mappings / "part-00000.parquet")
    (mappings / "_SUCCESS").touch()
    return source, hard


def test_gsprocessings_files_are_carried_along(tmp_path):
    source, _ = processed(tmp_path / "source")
    native = daskpart.partition(source, tmp_path / "native", 2, method="random")
    for out in (
        Path(daskpart.partition(source, tmp_path / "direct", 2, method="random", format="dgl")),
        Path(daskpart.export(native, tmp_path / "exported", "graphbolt")),
    ):
        assert json.loads((out / "data_transform_new.json").read_text()) == CONFIG
        name = "raw_id_mappings/paper/parquet/part-00000.parquet"
        assert (out / name).read_bytes() == (source / name).read_bytes()
        # GraphStorm takes each of these for a part.
        assert sorted(path.name for path in out.glob("part*")) == ["part0", "part1"]
        daskpart.verify(out, source)


@needs_dgl
def test_hard_negatives_are_translated_unless_graphstorms_driver_will_do_it(tmp_path):
    source, hard = processed(tmp_path / "source")
    daskpart.assign(source, 3, tmp_path / "owners", method="random")
    ours = daskpart.dispatch(source, tmp_path / "owners", tmp_path / "ours", format="dgl")
    run_cli(
        "dispatch-data", "--in-dir", source, "--partitions-dir", tmp_path / "owners", "--out-dir", tmp_path / "bare"
    )
    assert not (tmp_path / "bare" / "raw_id_mappings").exists()
    translated, bare = run_peer("dgl_read", [dgl_job(ours), dgl_job(daskpart.verify(tmp_path / "bare", source))])
    papers = np.concatenate([part["orig_nids"]["paper"] for part in translated])
    for part, bare_part in zip(translated, bare, strict=True):
        found, expected = part["edge_feats"]["author:writes:paper/hard"], hard[part["orig_eids"]["author:writes:paper"]]
        np.testing.assert_array_equal(np.where(found < 0, found, papers[found]), expected)
        np.testing.assert_array_equal(bare_part["edge_feats"]["author:writes:paper/hard"], expected)


def test_a_hard_negative_that_is_no_node_is_refused(tmp_path):
    with pytest.raises(daskpart.InputError, match="hard negative 60, but the type 'paper' has 60 nodes"):
        daskpart.partition(processed(tmp_path / "source", 60)[0], tmp_path / "out", 2, method="random", format="dgl")


@pytest.mark.parametrize("flags", [[], ["--format", "dgl"], ["--format", "graphbolt", "--add-reverse"], ["--dry-run"]])
def test_a_missing_config_is_refused_before_assignment_and_both_remedies_work(tmp_path, monkeypatch, flags):
    source, _ = processed(tmp_path / "source")
    config = (source / "graph_with_transformations.json").rename(tmp_path / "config.json")
    call = ["partition", source, tmp_path / "out", "--parts", 2, "--method", "random", "--overwrite", *flags]
    with monkeypatch.context() as patch:
        patch.setattr(api, "assign_nodes", lambda *_: pytest.fail("assignment started"))
        result = run_cli(*call)
    assert result.exit_code == 2 and "graph_with_transformations.json or graph.json" in result.stderr
    assert "--no-graphstorm-files" in result.stderr and run_cli(*call, "--no-graphstorm-files").exit_code == 0
    config.rename(source / "graph.json")
    assert run_cli(*call).exit_code == 0


def test_a_missing_config_does_not_matter_to_glt_which_keeps_input_ids(tmp_path):
    source, _ = processed(tmp_path / "source")
    (source / "graph_with_transformations.json").unlink()
    assert daskpart.partition(source, tmp_path / "out", 2, method="random", format="glt").format == "glt"


def test_the_config_is_found_without_launch_arguments_unless_there_are_several(tmp_path):
    source, _ = processed(tmp_path / "source")
    expected = part_bytes(daskpart.partition(source, tmp_path / "expected", 2, method="random", format="dgl"))
    (source / "launch_arguments.json").unlink()
    assert part_bytes(daskpart.partition(source, tmp_path / "out", 2, method="random", format="dgl")) == expected
    (source / "other_with_transformations.json").write_text("{}")
    with pytest.raises(daskpart.InputError, match="exactly one"):
        daskpart.partition(source, tmp_path / "ambiguous", 2, format="dgl")


def test_a_gconstruct_config_with_hard_negatives_is_refused(tmp_path):
    source, _ = processed(tmp_path / "source")
    (source / "graph_with_transformations.json").unlink()
    features = [{"feature_col": "hard", "transform": {"name": "edge_dst_hard_negative"}}]
    (source / "graph.json").write_text(json.dumps({"edges": [{"relation": WRITES, "features": features}]}))
    with pytest.raises(daskpart.InputError, match=r"not a GSProcessing config.*_with_transformations\.json"):
        daskpart.partition(source, tmp_path / "out", 2, format="dgl")


def test_an_export_follows_a_native_output_without_graphstorm_files(tmp_path):
    source, _ = processed(tmp_path / "source")
    native = daskpart.partition(source, tmp_path / "native", 2, method="random", graphstorm_files=False)
    assert run_cli("verify", daskpart.export(native, tmp_path / "out", "dgl").path, "--source", source).exit_code == 0
    with pytest.raises(daskpart.InputError, match="written with --no-graphstorm-files"):
        daskpart.export(native, tmp_path / "refused", "dgl", graphstorm_files=True)


@pytest.fixture
def tables(tmp_path):
    """Users with text keys, a text column and a timestamp; items with integer keys."""
    for folder in ("nodes", "edges"):
        (tmp_path / "source" / folder).mkdir(parents=True)
    users = [f"user {i}" for i in range(20)]
    joined = np.arange(20).astype("datetime64[ms]")
    files = {
        "nodes/user": {"id": users, "bio": ["text"] * 20, "joined": joined, "feat": np.ones((20, 2)).tolist()},
        "nodes/item": {"id": range(100, 0, -10)},
        "edges/user__buys__item": {"src": [*users * 2, "nobody"], "dst": [10 + i * 70 % 100 for i in range(41)]},
    }
    for name, columns in files.items():
        pq.write_table(pa.table(columns), tmp_path / "source" / f"{name}.parquet")
    return tmp_path / "source", {"user": users, "item": list(range(100, 0, -10))}


@pytest.mark.parametrize("format", ["dgl", "graphbolt", "glt"])
def test_a_text_column_is_refused_before_the_work_and_the_way_out_works(tables, tmp_path, format):
    call = ["partition", tables[0], tmp_path / "out", "--parts", 2, "--format", format, "--drop-dangling"]
    call += ["--trainers-per-part", 2]
    result = run_cli(*call)
    assert result.exit_code == 2 and "--drop-feature bio" in result.stderr and "build graphs" not in result.stderr
    assert run_cli(*call, "--drop-feature", "bio").exit_code == 0
    assert run_cli("verify", tmp_path / "out", "--source", tables[0]).exit_code == 0


def test_raw_ids_become_mappings_and_restore_works(tables, tmp_path):
    source, raw_ids = tables
    options = {"method": "random", "format": "dgl", "drop_dangling": True, "drop_feature": ["user/bio"]}
    out = Path(daskpart.partition(source, tmp_path / "out", 3, **options))
    for ntype, expected in raw_ids.items():
        mapping = pq.read_table(out / "raw_id_mappings" / ntype).sort_by("new")
        assert mapping.to_pydict() == {"orig": expected, "new": list(range(len(expected)))}
    mappings = sorted((out / "raw_id_mappings" / "user").iterdir())  # One for each part, in the order of its rows.
    values = [pq.read_table(path)["new"].to_numpy() for path in mappings]
    restored = pq.read_table(daskpart.restore(out, values, tmp_path / "restored.parquet", type="user"))
    assert dict(zip(*restored.to_pydict().values(), strict=True)) == {raw: i for i, raw in enumerate(raw_ids["user"])}
