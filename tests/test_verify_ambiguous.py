"""`verify` needs no option for an ambiguous source, although a manifest of format 1 may record none."""

import json

import pytest
from raw_graphs import run

import daskpart
from daskpart import DamagedOutputError, InputError


def remove_recorded_options(output_directory, names):
    content = json.loads((path := output_directory / "manifest.json").read_text())
    del content["input_description"]
    for name in names:
        del content["options"]["source"][name]
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("provider,customer\n1,2\n2,3\n", {"src_type": "_N", "dst_type": "_N"}),
        ("chef_id,cook_id\n1,2\n2,3\n", {"src_type": "_N", "dst_type": "_N"}),
        ("year,next,n\n1,2,7\n2,3,7\n", {"src_column": 0, "dst_column": 1, "src_type": "_N", "dst_type": "_N"}),
        ("1 0 5\n2 0 7\n3 0 9\n4 0 2\n", {"dst_column": 1}),
        ("3 2\n1 2\n2 3\n", {"header": False}),
        ("0,1\n310,47\n47,85\n", {"header": False}),
        ("1,2\nTotal,5\n", {"skip_footer": 0}),
        ("My small graph\nu1 u2\nu2 u3\n", {"skip_lines": 1}),
        ('src\tdst\na\t"b\nc\td"\n', {"quote": '"'}),
        ("% sym unweighted\n2 1\n5 2\n", {"skip_lines": 1}),
    ],
    ids=range(10),
)
def test_the_default_reading_is_verified(tmp_path, content, options):
    (source := tmp_path / "e.txt").write_text(content)
    with pytest.raises(InputError):
        run(source, tmp_path / "out", 1)
    edge_count = len(run(source, tmp_path / "out", 1, **options).pairs())
    remove_recorded_options(tmp_path / "out", options)
    assert daskpart.verify(tmp_path / "out", source).num_edges == edge_count


def test_an_ambiguity_is_reported_and_another_reading_fails(tmp_path, capsys):
    (source := tmp_path / "e.txt").write_text("3 2\n1 2\n2 3\n")
    run(source, tmp_path / "out", 1, header=False)
    remove_recorded_options(tmp_path / "out", ["header"])
    daskpart.verify(tmp_path / "out", source)
    assert "default reading of an ambiguous source" in capsys.readouterr().err
    run(source, tmp_path / "out", 1, skip_lines=1)
    remove_recorded_options(tmp_path / "out", ["skip_lines"])
    with pytest.raises(DamagedOutputError):
        daskpart.verify(tmp_path / "out", source)
