"""Only the renumbering join, in DuckDB: TABLES OUT MEMORY. The edges come out in any order, and without features."""

import sys
from pathlib import Path

import duckdb

tables, out, memory = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
out.mkdir()
settings = {"memory_limit": memory, "temp_directory": str(out / "spill"), "preserve_insertion_order": False}
connection = duckdb.connect(config=settings)
connection.read_parquet(str(tables / "nodes/*.parquet")).create_view("nodes")
connection.read_parquet(str(tables / "edges/*.parquet")).create_view("edges")
connection.execute("CREATE TABLE numbers AS SELECT id, (row_number() OVER () - 1)::INTEGER AS number FROM nodes")
joined = connection.sql(
    "SELECT s.number AS src, d.number AS dst FROM edges JOIN numbers s ON src = s.id JOIN numbers d ON dst = d.id"
)
joined.write_parquet(str(out / "edges.parquet"), compression="uncompressed")
