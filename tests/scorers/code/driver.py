"""A sandbox that tests can call without being asynchronous."""

import asyncio
import json
import time

import psutil

from scorewright.scorers.code import CodeDefinition, Limits, Sandbox
from scorewright.scorers.contract import Scored, Subject


class Driver:
    def __init__(self, *, tier=None, private=(), loop_factory=None, **limits):
        self.runner = asyncio.Runner(loop_factory=loop_factory)
        self.run = self.runner.run
        self.sandbox = Sandbox(Limits(**limits), tier=tier, private=private)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.run(self.sandbox.close())
        self.runner.close()

    def check(self, code, **fields):
        self.run(self.sandbox.check(CodeDefinition(code=code, **fields)))

    def score_all(self, code, runs, *, owner="owner", example=None, **fields):
        """Sends the rest again until every run has an outcome, as the engine does."""
        definition, pending, outcomes = CodeDefinition(code=code, **fields), subjects(runs, example), []
        while len(outcomes) < len(pending):
            outcomes += self.run(self.sandbox.score(definition, "name", pending[len(outcomes) :], owner=owner))
        return outcomes

    def score(self, code, run=None, **options):
        [outcome] = self.score_all(code, [run or {}], **options)
        return outcome


def subjects(runs, example=None):
    return [Subject(json.dumps({"run": run, "example": example}, indent=1).encode()) for run in runs]


def values(outcome):
    assert isinstance(outcome, Scored), outcome
    return {score.key: score.value if score.score is None else score.score for score in outcome.scores}


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()
