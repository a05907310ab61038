"""From what a person types, a name or an id, to the thing itself as the API shows it."""

from collections.abc import Sequence
from itertools import dropwhile, islice
from typing import Any
from uuid import UUID

from scorewright.cli.client import Client
from scorewright.errors import Invalid, NotFound, did_you_mean

Record = dict[str, Any]


def evaluators(client: Client) -> list[Record]:
    return list(client.pages("/platform/evaluators", "evaluators", sort_by="name", sort_by_desc=False))


def evaluator(client: Client, wanted: str) -> Record:
    return among(evaluators(client), wanted, "evaluator")


def project(client: Client, wanted: str, noun: str = "project") -> Record:
    return _named(client, "/sessions", wanted, noun)


def dataset(client: Client, wanted: str) -> Record:
    return _named(client, "/datasets", wanted, "dataset")


def experiment(client: Client, wanted: str, *, before: Record | None = None) -> Record:
    """`prefix*` is the newest whose name begins so. With `before`, it is an earlier one on the same dataset."""
    if not wanted.endswith("*"):
        found = project(client, wanted, "experiment")
        if not found["reference_dataset_id"]:
            raise Invalid(f'"{found["name"]}" is a tracing project, and not an experiment on a dataset.')
        return found
    prefix = wanted[:-1]
    if before is None:
        newest_first = client.pages("/sessions", name_contains=prefix, reference_free=False)
    else:
        on_dataset = client.pages("/sessions", reference_dataset=before["reference_dataset_id"])
        newest_first = islice(dropwhile(lambda each: each["id"] != before["id"], on_dataset), 1, None)
    for each in newest_first:
        if each["name"].startswith(prefix):
            return dict(each)
    raise NotFound(f'There is no {"earlier " * bool(before)}experiment whose name begins with "{prefix}".')


def among(records: Sequence[Record], wanted: str, noun: str) -> Record:
    found = [each for each in records if wanted in (each["id"], each["name"])]
    if not found:
        raise NotFound(f'There is no {noun} "{wanted}".{did_you_mean(wanted, (each["name"] for each in records))}')
    if len(found) > 1:
        ids = ", ".join(each["id"] for each in found)
        raise Invalid(f'{len(found)} {noun}s are named "{wanted}". Give one of their ids: {ids}.')
    return found[0]


def _named(client: Client, path: str, wanted: str, noun: str) -> Record:
    found = client.get(path, name=wanted)
    if not found and (its_id := _as_id(wanted)):
        found, wanted = client.get(path, id=its_id), its_id
    return among(found or client.get(path, limit=1000), wanted, noun)


def _as_id(text: str) -> str | None:
    try:
        return str(UUID(text))
    except ValueError:
        return None
