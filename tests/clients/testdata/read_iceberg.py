"""Scans published tables with pyiceberg, and compares their rows with those in a Parquet file.

It reads one request from each line of its input, and answers with one line.
"""

import json
import sys

import pyarrow.parquet
from pyiceberg.table import StaticTable

endpoint, access_key, secret_key = sys.argv[1:]
PROPERTIES = {
    "s3.endpoint": endpoint,
    "s3.region": "us-east-1",
    "s3.access-key-id": access_key,
    "s3.secret-access-key": secret_key,
    "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
}


def rows(table):
    # As JSON, a NaN equals a NaN, and an instant does not name the class of its zone.
    return [table.column_names] + sorted(json.dumps(row, default=str) for row in table.to_pylist())


for line in sys.stdin:
    request = json.loads(line)
    scan = StaticTable.from_metadata(request["location"], PROPERTIES).scan(row_filter=request["condition"])
    got, want = rows(scan.to_arrow()), rows(pyarrow.parquet.read_table(request["expected"]))
    difference = "" if got == want else f"got {got}, want {want}"
    print(json.dumps({"files": len(scan.plan_files()), "difference": difference}), flush=True)
