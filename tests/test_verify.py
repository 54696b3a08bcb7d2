"""`verify` against outputs spoiled in each way that it promises to find."""

import json
import shutil
import zlib

import numpy as np
import pytest
from reference import citations
from support import run_cli

import daskpart


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    daskpart.partition(citations().write(folder / "source"), folder / "out", 3, method="range")
    return folder


@pytest.fixture
def out(clean, tmp_path):
    return shutil.copytree(clean / "out", tmp_path / "out")


def rewrite(out, name, change):
    """Change an array of part 1 and give it a matching checksum, as a faulty writer would."""
    path = out / "part1" / f"{name}.npy"
    array = np.load(path)
    np.save(path, array if (changed := change(array)) is None else changed)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["files"][f"part1/{name}.npy"] = {"size": path.stat().st_size, "crc32": zlib.crc32(path.read_bytes())}
    (out / "manifest.json").write_text(json.dumps(manifest))


def put(row, value):
    return lambda array: array.__setitem__(row, value(array) if callable(value) else value)


def swap(a, b):
    return put([a, b], lambda array: array[[b, a]])


def test_a_clean_output_passes(clean):
    result = run_cli("verify", clean / "out", "--source", clean / "source")
    assert result.exit_code == 0 and "every row against the source" in result.stdout


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4]), "but the manifest says"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x01"), "checksum"),
    ],
)
def test_damaged_files(out, spoil, message):
    spoil(out / "part2" / "indices.npy")
    result = run_cli("verify", out)
    assert result.exit_code == 1 and "part2/indices.npy" in result.stderr and message in result.stderr


def test_no_manifest_or_half_of_one(out):
    (out / "manifest.json").write_text((out / "manifest.json").read_text()[:200])
    assert "not valid JSON" in run_cli("verify", out).stderr
    (out / "manifest.json").unlink()
    assert "did not finish" in run_cli("verify", out).stderr


STRUCTURE = {
    "falling pointer": ("indptr", put(3, 0)),
    "pointers end early": ("indptr", lambda array: array.clip(max=array[-1] - 1)),
    "source out of range": ("indices", put(0, 10_000)),
    "negative source": ("indices", put(0, -1)),
    "source of the wrong type": ("indices", put(0, 36)),
    "a lost edge": ("indices", lambda array: array[:-1]),
    "another part's edge ID": ("edge_ids", put(0, 0)),
    "column out of order": ("edge_ids", swap(0, 1)),
    "repeated edge ID": ("edge_ids", lambda array: np.where(array == array.min() + 1, array.min(), array)),
    "wrong edge type": ("type_per_edge", put(0, 2)),
    "owned nodes out of order": ("node_ids", swap(0, 1)),
    "halo out of order": ("node_ids", swap(-1, -2)),
    "halo marked as owned": ("inner_node", put(-1, True)),
    "owned edge marked as halo": ("inner_edge", put(0, False)),
    "node in two parts": ("orig_nids", put(0, 0)),
    "node beyond the input": ("orig_nids", put(-1, 12)),
    "edge in two parts": ("orig_eids", lambda array: np.arange(len(array), dtype=array.dtype).clip(max=array)),
    "a lost feature row": ("node_feat_1", lambda array: array[1:]),
    "another dtype": ("node_feat_1", lambda array: array.astype(np.float64)),
}


@pytest.mark.parametrize("fault", STRUCTURE)
def test_broken_structure_is_found_without_the_source(out, fault):
    rewrite(out, *STRUCTURE[fault])
    with pytest.raises(daskpart.DamagedOutputError, match=STRUCTURE[fault][0]):
        daskpart.verify(out)


def rewire(indices):
    """Swap two edges' sources, both owned papers: sizes, types and the cut stay as they were."""
    papers = np.flatnonzero(indices[:60] < 20)
    swap(papers[0], next(row for row in papers if indices[row] != indices[papers[0]]))(indices)


CONTENT = {
    "rewired edges": ("indices", rewire, "joins"),
    "swapped node rows": ("node_feat_1", swap(2, 3), "row 2: 'x' differs"),
    "one flipped mask": ("node_feat_0", put(4, lambda array: ~array[4]), "row 4: 'train_mask' differs"),
    "repeated edge row": ("edge_feat_0", put(-1, lambda array: array[-2]), "'code' differs"),
}


@pytest.mark.parametrize("fault", CONTENT)
def test_wrong_content_is_found_only_with_the_source(clean, out, fault):
    name, change, message = CONTENT[fault]
    rewrite(out, name, change)
    daskpart.verify(out)
    with pytest.raises(daskpart.DamagedOutputError, match=message):
        daskpart.verify(out, clean / "source")


@pytest.mark.parametrize("change", ["edge", "edge order", "node count", "feature list"])
def test_another_source_is_told_apart(clean, tmp_path, change):
    other = citations()
    cites = other.edges["paper", "cites", "paper"]
    if change == "edge":
        cites[5, 1] = (cites[5, 1] + 30) % 60
    elif change == "edge order":
        cites[:] = cites[::-1]
    elif change == "node count":
        other.num_nodes["venue"] += 1
    else:
        del other.node_feats["author"]
    result = run_cli("verify", clean / "out", "--source", other.write(tmp_path / "other"))
    assert result.exit_code == 1 and "source" in result.stderr.splitlines()[-1]


STATISTICS = {
    "self_loops": lambda statistics: statistics.update(self_loops=statistics["self_loops"] + 1),
    "part_cut_edges": lambda statistics: statistics["part_cut_edges"].reverse(),
    "cut_between": lambda statistics: statistics["cut_between"].reverse(),
    "constraints": lambda statistics: put(0, 999)(next(c["counts"] for c in statistics["constraints"] if c["mask"])),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_wrong_statistics_are_found(clean, out, name):
    manifest = json.loads((out / "manifest.json").read_text())
    STATISTICS[name](manifest["statistics"])
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(daskpart.DamagedOutputError, match=name):
        daskpart.verify(out, clean / "source" if name == "constraints" else None)


@pytest.mark.parametrize("kind", ["node", "edge"])
def test_another_parts_trainer_id_is_found_without_the_source(clean, tmp_path, kind):
    daskpart.partition(clean / "source", out := tmp_path / "out", 3, trainers_per_part=2)
    daskpart.verify(out)
    features = json.loads((out / "manifest.json").read_text())[f"{kind}_features"]
    (file,) = [feature["file"] for feature in features if feature["name"] == "trainer_id"]
    rewrite(out, file.removesuffix(".npy"), put(3, 0))
    with pytest.raises(daskpart.DamagedOutputError, match="row 3: this trainer belongs to another part"):
        daskpart.verify(out)


def test_cut_statistics_are_recounted_for_groups_of_parts(tmp_path):
    source = daskpart.generate(tmp_path / "source", 400, 2000, feature_dim=0)
    daskpart.partition(source, out := tmp_path / "out", 131, method="random")
    daskpart.verify(out)
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["statistics"]["parts_per_group"] == 2
    manifest["statistics"]["parts_per_group"] = 1
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(daskpart.DamagedOutputError, match="parts_per_group"):
        daskpart.verify(out)
