"""The database's growth for each run and each score, indexes included and the write-ahead log left out."""

import time

from benchmarks import workload
from benchmarks.harness import EVALUATOR, arguments, bench, report
from scorewright.traces.tables import feedback

SQLITE_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
POSTGRES_SIZE = "SELECT pg_database_size(current_database())"


def size(server):
    with server.db.read() as conn:
        return conn.exec_driver_sql(SQLITE_SIZE if server.db.is_sqlite else POSTGRES_SIZE).scalar()


def main():
    options = arguments(__doc__, runs=20_000)
    with bench(options.postgres) as server:
        empty = size(server)
        server.load(workload.requests(workload.as_multipart, "shop", options.runs))
        with_runs = size(server)
        report("Bytes for each run", f"{(with_runs - empty) / options.runs:,.0f}")

        server.backfill(server.rule(EVALUATOR))
        while server.count(feedback) < options.runs:
            time.sleep(0.2)
        report("Bytes for each code score, with its job", f"{(size(server) - with_runs) / options.runs:,.0f}")


if __name__ == "__main__":
    main()
