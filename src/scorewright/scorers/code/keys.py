"""The feedback keys that a definition is seen to return, before it has ever run."""

from scorewright.errors import Invalid
from scorewright.scorers.code import javascript_returns, javascript_source, python_returns, python_source, sketch
from scorewright.scorers.code.definition import MAX_CODE_LENGTH, CodeDefinition
from scorewright.scorers.code.plan import entry_names
from scorewright.scorers.code.worker import entry
from scorewright.scorers.code.worker.results import Unusable
from scorewright.scorers.contract import MAX_KEY_LENGTH


def feedback_keys(definition: CodeDefinition, name: str) -> list[str]:
    """Keys that the code computes as it runs are left out, and so are all keys of code that cannot be read."""
    if len(definition.code) > MAX_CODE_LENGTH:
        return []
    try:
        returned = _python(definition) if definition.language == "python" else _javascript(definition)
        keys = sketch.keys(returned, name)
    except (Invalid, Unusable, RecursionError):
        return []
    return [key for key in dict.fromkeys(keys) if key.strip() and len(key) <= MAX_KEY_LENGTH]


def _python(definition: CodeDefinition) -> sketch.Sketch:
    module = python_source.parse(definition.code)
    name, _ = entry.choose(entry_names(definition), entry.signatures(module), definition.code)
    return python_returns.returns(module, name)


def _javascript(definition: CodeDefinition) -> sketch.Sketch:
    tokens, names = javascript_source.parse(definition.code), entry_names(definition)
    found = {name: function for name in names if (function := javascript_source.function(tokens, name))}
    signatures = {
        name: entry.taking(sum(all(token.text not in ("=", "...") for token in each) for each in function.parameters))
        for name, function in found.items()
    }
    name, _ = entry.choose(names, signatures, definition.code)
    return javascript_returns.returns(found[name].body)
