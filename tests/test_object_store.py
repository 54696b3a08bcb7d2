"""Every command gives on an S3 server the bytes that it gives on a disk."""

import asyncio
import gc
import gzip
import itertools
import lzma
import time
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.asyn import get_loop
from object_store import KEY_ID, SECRET
from reference import citations
from support import part_bytes, run_cli

import daskpart

RANDOM = ("--parts", 3, "--method", "random")


def run(*arguments):
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.stderr
    assert KEY_ID not in result.output and SECRET not in result.output


def local_contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def source(s3, tmp_path_factory):
    """On a disk, and on the server."""
    folder = citations(5).write(tmp_path_factory.mktemp("source") / "graph")
    return folder, s3.upload(folder, s3.new_folder())


@pytest.fixture(scope="module")
def native(source, s3):
    """The output of `RANDOM`, in both places."""
    run("partition", source[0], out := source[0].parent / "out", *RANDOM)
    return out, s3.upload(out, s3.new_folder())


@pytest.mark.parametrize("is_remote", list(itertools.product([0, 1], repeat=3))[1:], ids=str)
def test_any_mix_of_input_scratch_and_output(s3, url, tmp_path, source, native, is_remote):
    scratch, out = [tmp_path, url][is_remote[1]], f"{[tmp_path, url][is_remote[2]]}/out"
    run("partition", source[is_remote[0]], out, *RANDOM, "--scratch", scratch)
    left = s3.contents(url) | local_contents(tmp_path)
    assert left.pop("out/manifest.json") and not s3.open_uploads(url)
    assert left == {f"out/{name}": content for name, content in part_bytes(native[0]).items()}


def test_min_cut_with_halos_and_a_cache(s3, url, tmp_path, source, s3_scheduler):
    options = ("--parts", 3, "--halo-hops", 2, "--halo-out-edges", "--cache-ratio", 0.1, "--trainers-per-part", 2)
    run("partition", source[0], tmp_path / "out", *options)
    run("partition", source[1], f"{url}/out", *options)
    assert s3.part_bytes(f"{url}/out") == part_bytes(tmp_path / "out")
    run("verify", f"{url}/out", "--source", source[1], "--scheduler", s3_scheduler)
    stored = s3.contents(url)
    assert all(name.startswith(("out/part", "out/manifest.json")) for name in stored)
    assert not [name for name, content in stored.items() if SECRET.encode() in content or KEY_ID.encode() in content]


def test_a_graph_beyond_the_budget(s3, url, tmp_path, tiny_buffers):
    folder = citations().write(tmp_path / "graph")
    run("partition", folder, tmp_path / "out", *RANDOM)
    run("partition", s3.upload(folder, f"{url}/graph"), f"{url}/out", *RANDOM)
    assert s3.part_bytes(f"{url}/out") == part_bytes(tmp_path / "out")


@pytest.fixture(scope="module")
def forms(s3, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("forms"), np.random.default_rng(0)
    pairs = rng.integers(0, 50, (400, 2))
    text = ("src,dst,note\n" + "".join(f"n{a},n{b},text {a * b}\n" for a, b in pairs)).encode()
    for name, content in {
        "tables/edges/day=1/part-0.csv": text,
        "tables/edges/day=2/part-0.csv.gz": gzip.compress(text),
        "tables/edges/_SUCCESS": b"",
        "edges.csv.xz": lzma.compress(text),
        "edges.csv.zst": pa.compress(text, "zstd", asbytes=True),
        "graph.toml": b'[[edges]]\npath = "tables/edges/*/*.csv"\n[[nodes]]\npath = "tables/nodes.parquet"',
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    nodes = {"id": [f"n{i}" for i in range(45)], "x": rng.random((45, 3)).tolist(), "name": list(map(str, range(45)))}
    pq.write_table(pa.table(nodes), folder / "tables/nodes.parquet")
    np.save(folder / "edges.npy", np.asfortranarray(pairs))
    with zipfile.ZipFile(folder / "edges.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("edges.csv", text)
    citations().write(folder / "chunked", 3, "csv", "numpy")
    return folder, s3.upload(folder, s3.new_folder())


@pytest.mark.parametrize(
    "name",
    [
        "tables",
        "tables/edges/*/*.csv*",
        "edges.csv.xz",
        "edges.csv.zst",
        "edges.zip",
        "edges.npy",
        "graph.toml",
        "chunked",
    ],
)
def test_every_form_of_source(s3, url, tmp_path, forms, name):
    options = (*RANDOM, *(["--drop-dangling", "--add-reverse"] if name in ("tables", "graph.toml") else []))
    run("partition", f"{forms[0]}/{name}", tmp_path / "out", *options)
    run("partition", f"{forms[1]}/{name}", f"{url}/out", *options)
    assert s3.part_bytes(f"{url}/out") == part_bytes(tmp_path / "out")


def test_objects_in_memory(s3, url, tmp_path):
    import dask.dataframe as dd

    table = pa.table({"src": ["a", "b", "c"], "dst": ["b", "c", "a"], "w": [1.0, 2.0, 3.0]})
    daskpart.partition(table, tmp_path / "out", 2, method="random")
    for number, edges in enumerate([table, dd.from_pandas(table.to_pandas(), npartitions=2)]):
        daskpart.partition(edges, f"{url}/{number}", 2, method="random")
        assert s3.part_bytes(f"{url}/{number}") == part_bytes(tmp_path / "out")


def test_a_graph_of_dask_frames_may_be_collected_on_the_io_thread(s3, url):
    import dask.dataframe as dd

    async def collect_graph():
        graphs.clear()
        gc.collect()

    edges = dd.from_pandas(pa.table({"src": [0, 1], "dst": [1, 0]}).to_pandas(), npartitions=1)
    graphs = [daskpart.read_graph(edges)]
    daskpart.assign(graphs[0], 2, method="random", scratch=url)
    assert s3.contents(url)
    asyncio.run_coroutine_threadsafe(collect_graph(), get_loop()).result(timeout=30)
    deadline = time.monotonic() + 30
    while s3.fs.find(url):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("layout", ["dgl", "graphbolt", "glt"])
def test_foreign_formats(s3, url, tmp_path, source, native, s3_scheduler, layout):
    run("export", native[0], tmp_path / "out", "--format", layout)
    run("export", native[1], f"{url}/exported", "--format", layout, "--scheduler", s3_scheduler)
    run("partition", source[1], f"{url}/out", *RANDOM, "--format", layout)
    expected = local_contents(tmp_path / "out") | {"manifest.json": None}
    for name in ("exported", "out"):
        assert s3.contents(f"{url}/{name}") | {"manifest.json": None} == expected
    run("verify", f"{url}/out", "--source", source[1])


@pytest.mark.parametrize("on_cluster", [False, True])
def test_generate_assign_chunk_and_restore(s3, url, tmp_path, request, on_cluster):
    cluster = ("--scheduler", request.getfixturevalue("s3_scheduler")) if on_cluster else ()
    (tmp_path / "values").mkdir()
    for part in range(2):
        np.save(tmp_path / f"values/part{part}.npy", np.arange(100) + 1000 * part)
    s3.upload(tmp_path / "values", f"{url}/values")
    for at, where in [(tmp_path, ()), (url, cluster)]:
        run("generate", f"{at}/graph", "--num-nodes", 200, "--num-edges", 900, "--chunks", 2, *where)
        run("assign", f"{at}/graph", f"{at}/owners", "--parts", 2, "--method", "range", *where)
        run("chunk", f"{at}/graph", f"{at}/chunks", "--chunks", 3, "--file-format", "numpy", *where)
        run("partition", f"{at}/chunks", f"{at}/out", "--assignment", f"{at}/owners", *where)
        run("restore", f"{at}/out", f"{at}/values", f"{at}/restored.parquet", *where)
        run("restore", f"{at}/out", f"{at}/values/part{{part}}.npy", f"{at}/restored.parquet", "--overwrite", *where)
    assert s3.contents(url) | {"out/manifest.json": None} == local_contents(tmp_path) | {"out/manifest.json": None}


def test_verify_finds_a_changed_and_a_missing_object(s3, url, native):
    content = bytearray((native[0] / "part1/indices.npy").read_bytes())
    content[-1] ^= 1
    s3.fs.pipe_file(f"{s3.upload(native[0], url)}/part1/indices.npy", bytes(content))
    for _ in range(2):
        result = run_cli("verify", url)
        assert result.exit_code == 1 and "part1/indices.npy" in result.stderr
        s3.fs.rm_file(f"{url}/part1/indices.npy")
