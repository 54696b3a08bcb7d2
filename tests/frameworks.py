"""Runs the scripts in `peers/`, which hand our outputs to the real DGL and GLT. `.ci/peers` installs those."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from reference import citations, homogeneous


def needs(variable):
    return pytest.mark.skipif(
        not os.environ.get(variable), reason=f"{variable} is not set; see docs/foreign-formats.md"
    )


needs_dgl, needs_glt = needs("DASKPART_DGL_PYTHON"), needs("DASKPART_GLT_PATH")


def run_peer(script, request, python=None):
    python = python or (os.environ["DASKPART_DGL_PYTHON"] if script.startswith("dgl") else sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "request.json"), Path(folder, "result.pickle")
        given.write_text(json.dumps(request, default=os.fspath))
        done = subprocess.run(
            [python, Path(__file__).parent / "peers" / f"{script}.py", given, result],
            env=os.environ | {"DGLBACKEND": "pytorch", "DGLDEFAULTDIR": folder},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return pickle.loads(result.read_bytes())


def dgl_job(summary):
    return {"config": Path(summary, "metadata.json"), "graphbolt": summary.format == "graphbolt"}


def labelled(is_typed=True):
    """A graph whose first node type has `x`, a `label` that follows from it, and a `train_mask`."""
    example = citations(4)
    papers, cites = example.node_feats["paper"], example.edges["paper", "cites", "paper"]
    papers["label"] = (papers["x"][:, 0] > 0.5).astype(np.int64)
    if is_typed:
        return example
    plain = homogeneous(len(papers["x"]), cites, **papers)
    plain.edge_feats = {("_N", "_E", "_N"): {"weight": np.linspace(0, 1, len(cites))}}
    return plain
