"""One process's scorers, with the metering that wraps every model call. Jobs and tests both come through here."""

from dataclasses import replace
from types import ModuleType

from scorewright.evaluators.definitions import ModelDefinition
from scorewright.evaluators.model_choice import Model
from scorewright.scorers import decision, judge
from scorewright.scorers.code import Sandbox
from scorewright.scorers.contract import Held, Outcome, Subject
from scorewright.scorers.judge import JudgeDefinition
from scorewright.scorers.models import Models
from scorewright.spend.cashier import Cashier, JobMeter, OverLimit
from scorewright.spend.ledger import Account
from scorewright.workspaces.connections import Connections


def scorer_of(definition: ModelDefinition) -> ModuleType:
    """Both have `score`, `render` and `estimate`, with the same arguments."""
    return judge if isinstance(definition, JudgeDefinition) else decision


class Scorers:
    def __init__(self, sandbox: Sandbox, connections: Connections, cashier: Cashier) -> None:
        self.sandbox = sandbox
        self.connections = connections
        self.cashier = cashier
        self.models = Models()

    async def ask(self, definition: ModelDefinition, subject: Subject, model: Model, account: Account) -> Outcome:
        """Raises `Deferred` when the provider cannot answer now."""
        meter = JobMeter(self.cashier, account, model)
        try:
            outcome: Outcome = await scorer_of(definition).score(
                definition, subject, model.connection, self.models, meter
            )
        except OverLimit as refusal:
            outcome = Held(str(refusal))
        return replace(outcome, log={**outcome.log, "cost_usd": meter.cost_usd}) if meter.calls else outcome

    async def close(self) -> None:
        await self.sandbox.close()
        await self.models.close()
