"""Runs statements on a new DuckLake, in this process, and says how long they took.

The argument is an empty folder. Each line of input is a JSON list of statements, and is
answered by a line with their seconds in all, and the first value of the last result.
"""

import json
import sys
import time
from importlib.resources import files

import duckdb


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def attach(folder: str) -> duckdb.DuckDBPyConnection:
    # The extension comes from its package. DuckDB must never download one.
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    extension = files("duckdb_extension_ducklake") / "extensions" / f"v{duckdb.__version__}" / "ducklake.duckdb_extension"
    connection.execute(f"LOAD {quoted(str(extension))}")
    connection.execute(f"ATTACH {quoted(f'ducklake:{folder}/catalog.duckdb')} AS lake (DATA_PATH {quoted(f'{folder}/files')})")
    connection.execute("USE lake")
    connection.execute("SET enable_progress_bar = false")
    return connection


def main() -> None:
    connection = attach(sys.argv[1])
    for line in sys.stdin:
        statements: list[str] = json.loads(line)
        rows: list[tuple[object, ...]] = []
        began = time.perf_counter()
        for statement in statements:
            rows = connection.execute(statement).fetchall()
        seconds = time.perf_counter() - began
        print(json.dumps({"seconds": seconds, "value": str(rows[0][0]) if rows else ""}), flush=True)


if __name__ == "__main__":
    main()
