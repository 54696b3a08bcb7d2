"""Two DistGraphServers and a DistGraph client beside each, all on loopback. Run with DGL's Python: JOB RESULT.

The job is {"config", "graphbolt"}. The result is the answers that each client gets, in per-type IDs.
"""

import json
import multiprocessing
import os
import pickle
import socket
import sys
import time
from pathlib import Path

os.environ |= {"DGL_DIST_MODE": "distributed", "DGL_NUM_SERVER": "1", "DGL_NUM_SAMPLER": "0", "OMP_NUM_THREADS": "1"}

import dgl
import torch
from dgl.distributed import kvstore, rpc_client

TIMEOUT_SECONDS = 120


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def act_as_machine(name, machine):
    """DGL names shared memory by graph or by feature alone, so two machines on one host would share it."""
    create = kvstore.empty_shared_mem
    kvstore.empty_shared_mem = lambda segment, *rest: create(f"{name}-{segment}", *rest)
    rpc_client.get_local_machine_id = lambda _: machine
    rpc_client.get_local_usable_addr = lambda _: free_address()  # DGL's own listens on every interface.


def serve(job, name, ip_config, machine):
    act_as_machine(name, machine)
    config = Path(job["config"]).with_name(f"{name}.json")
    config.write_text(json.dumps(json.loads(Path(job["config"]).read_text()) | {"graph_name": name}))
    dgl.distributed.DistGraphServer(machine, ip_config, 1, 2, str(config), use_graphbolt=job["graphbolt"]).start()


def edges_of(graph, frontier):
    """For each edge type: (edge, source, destination) rows."""
    found = {}
    for index, etype in enumerate(graph.canonical_etypes):
        own = etype if len(graph.canonical_etypes) > 1 or len(graph.ntypes) > 1 else frontier.canonical_etypes[index]
        ids = frontier.edges[own].data[dgl.EID] if frontier.num_edges(own) else torch.empty(0, dtype=torch.int64)
        found[etype] = torch.stack([ids, *frontier.edges(etype=own)], 1).numpy()
    return found


def query(graph, is_graphbolt):
    nodes = {ntype: torch.arange(graph.num_nodes(ntype)) for ntype in graph.ntypes}
    edges = {etype: torch.arange(graph.num_edges(etype)) for etype in graph.canonical_etypes}
    book, is_typed = graph.get_partition_book(), len(edges) > 1
    seeds = nodes if is_typed else nodes[graph.ntypes[0]]
    answers = {
        "node_feats": {t: {n: v[ids].numpy() for n, v in graph.nodes[t].data.items()} for t, ids in nodes.items()},
        "edge_feats": {t: {n: v[ids].numpy() for n, v in graph.edges[t].data.items()} for t, ids in edges.items()},
        "found": {etype: torch.stack(graph.find_edges(ids, etype), 1).numpy() for etype, ids in edges.items()},
        "full": edges_of(graph, graph.sample_neighbors(seeds, -1)),
        "some": edges_of(
            graph, graph.sample_neighbors(seeds, {e: i + 1 for i, e in enumerate(edges)} if is_typed else 1)
        ),
    }
    ntype = graph.ntypes[0]
    mask = graph.nodes[ntype].data["train_mask"]
    answers["split"] = dgl.distributed.node_split(mask, book, ntype).numpy()
    answers["own_split"] = dgl.distributed.node_split(mask, book, ntype, force_even=False).numpy()
    if not is_graphbolt:
        everything = torch.arange(graph.num_nodes())
        types, ids = book.map_to_per_ntype(everything)
        for key, degrees in (("in", graph.in_degrees), ("out", graph.out_degrees)):
            values = degrees(everything)
            answers[key] = {t: values[types == i][ids[types == i].argsort()].numpy() for i, t in enumerate(nodes)}
        answers["out_edges"] = edges_of(graph, dgl.distributed.sample_neighbors(graph, seeds, -1, edge_dir="out"))
    return answers | {"losses": train(graph, ntype, torch.from_numpy(answers["split"]))}


def train(graph, ntype, seeds):
    """GraphSAGE on the first node type, over its relation to itself."""
    torch.manual_seed(0)
    data, etype = graph.nodes[ntype].data, next(e for e in graph.canonical_etypes if e[0] == e[2] == ntype)
    is_typed = len(graph.canonical_etypes) > 1
    model = dgl.nn.SAGEConv(data["x"].shape[1], 2, "mean")
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.1), []
    loader = dgl.dataloading.DistNodeDataLoader(
        graph, {ntype: seeds} if is_typed else seeds, dgl.dataloading.NeighborSampler([4]), batch_size=len(seeds)
    )
    for _ in range(25):
        for inputs, outputs, (block,) in loader:
            inputs, outputs = (inputs[ntype], outputs[ntype]) if is_typed else (inputs, outputs)
            rows = data["x"][inputs]
            scores = model(block[etype] if is_typed else block, (rows, rows[: len(outputs)]))
            loss = torch.nn.functional.cross_entropy(scores, data["label"][outputs])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


def ask(job, name, ip_config, machine):
    act_as_machine(name, machine)
    dgl.distributed.initialize(ip_config)
    answers = query(dgl.distributed.DistGraph(name), job["graphbolt"])
    Path(f"{ip_config}.{machine}").write_bytes(pickle.dumps(answers))
    dgl.distributed.exit_client()


def main(job_path, result):
    job, ip_config = json.loads(Path(job_path).read_text()), f"{job_path}.ips"
    name = f"daskpart_test_{os.urandom(6).hex()}"
    Path(ip_config).write_text("".join(free_address().replace(":", " ") + "\n" for _ in range(2)))
    context = multiprocessing.get_context("fork")  # DGL is imported once.
    servers, clients = (
        [context.Process(target=role, args=(job, f"{name}_{m}", ip_config, m)) for m in range(2)]
        for role in (serve, ask)
    )
    processes, deadline = servers + clients, time.monotonic() + TIMEOUT_SECONDS
    try:
        for process in processes:
            process.start()
        while any(client.exitcode != 0 for client in clients):
            # A server that fails leaves the clients waiting for ever.
            if any(process.exitcode for process in processes) or time.monotonic() > deadline:
                return f"exit codes: {[process.exitcode for process in processes]}"
            time.sleep(0.05)
        answers = [pickle.loads(Path(f"{ip_config}.{machine}").read_bytes()) for machine in range(2)]
        Path(result).write_bytes(pickle.dumps(answers))
        return 0
    finally:
        for process in processes:
            process.kill()
            process.join()
        for segment in Path("/dev/shm").glob(f"*{name}*"):
            segment.unlink()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
