"""What the form holds when an evaluator is made from scratch."""

from scorewright.evaluators.definitions import Definition
from scorewright.scorers.code import CodeDefinition
from scorewright.scorers.decision import DecisionDefinition
from scorewright.scorers.judge import JudgeDefinition

TEXTS = {
    "text": {"runs": "Input:\n{{input}}\n\nOutput:\n{{output}}", "threads": "The conversation:\n{{all_messages}}"},
    "python": {
        "runs": "def perform_eval(run, example):\n    # example is None outside an experiment.\n"
        '    return {"has_output": bool(run["outputs"])}\n',
        "threads": 'def evaluate(ctx):\n    return {"characters": len(ctx.all_messages)}\n',
    },
    "javascript": {
        "runs": "function performEval(run, example) {\n  // example is null outside an experiment.\n"
        "  return { has_output: Object.keys(run.outputs ?? {}).length > 0 };\n}\n",
        "threads": "function evaluate(ctx) {\n  return { characters: ctx.all_messages.length };\n}\n",
    },
}
"""By the editor's language. One that is still untouched follows the language and what is scored."""

_STATE = {"role": "user", "template": TEXTS["text"]["runs"]}
_RUBRIC = {"role": "system", "template": "Decide whether the user got what they asked for."}
_MAPPING = {"input": "inputs", "output": "outputs"}


def definition(kind: str) -> Definition:
    if kind == "code":
        return CodeDefinition(code=TEXTS["python"]["runs"])
    if kind == "llm":
        feedback = [{"key": "helpful", "description": "True if the user got what they asked for."}]
        return JudgeDefinition.model_validate(
            {"messages": [_RUBRIC, _STATE], "variable_mapping": _MAPPING, "feedback": feedback}
        )
    questions = [{"key": "helpful", "type": "noul", "instructions": "Did the user get what they asked for?"}]
    return DecisionDefinition.model_validate(
        {"messages": [_STATE], "variable_mapping": _MAPPING, "questions": questions}
    )
