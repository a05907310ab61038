"""What a rule's evaluator is given. Tests, previews and jobs all load it here."""

from collections.abc import Sequence

import sqlalchemy as sa

from scorewright import jsontext
from scorewright.rules.jobs import Job
from scorewright.rules.rule import Rule
from scorewright.scorers.contract import Subject
from scorewright.traces import documents, queries
from scorewright.traces.run import Run

_WITH_UNKNOWN_SIZE = 50


def of_runs(conn: sa.Connection, rule: Rule, found: Sequence[Run]) -> list[Subject]:
    return [
        Subject(jsontext.dumps({"run": document, "example": None}))
        for document in documents.build(conn, found, rule.include)
    ]


def of_jobs(conn: sa.Connection, rule: Rule, leased: Sequence[Job]) -> list[tuple[Job, Run, Subject]]:
    """For as many of the first jobs as fit in memory. A job whose run has been deleted went with it."""
    if rule.include.children or rule.include.attachments:
        leased = leased[:_WITH_UNKNOWN_SIZE]
    by_seq = queries.by_seq(conn, [job.run_seq for job in leased])
    leased = [job for job in leased if job.run_seq in by_seq]
    found = next(queries.by_size(by_seq[job.run_seq] for job in leased), [])
    return list(zip(leased, found, of_runs(conn, rule, found), strict=False))
