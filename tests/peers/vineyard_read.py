"""Reads a published part's arrays with Vineyard's own client: REQUEST.json RESULT.pickle."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import vineyard

request = json.loads(Path(sys.argv[1]).read_text())
client = vineyard.connect(request["socket"])
metadata = client.get_meta(client.get_name(request["name"]))
arrays = {
    file: np.array(client.get(metadata[f"file{index}"].id)) for index, file in enumerate(json.loads(metadata["files"]))
}
Path(sys.argv[2]).write_bytes(pickle.dumps(arrays))
