"""Requests for every route of an OpenAPI description: near enough to valid, with real ids, to get past validation."""

import json
import random
import re
from collections import defaultdict
from contextlib import suppress
from copy import deepcopy
from urllib.parse import quote

from tests.support.judging import POLITE, judge, set_price
from tests.support.workspace import ALWAYS_ONE, make_run, new_id, with_metadata

ODD_TEXTS = ["", " ", "\0", "\ud83d", "%", "é长", "a/b", "..", "-1", "1e999", "nan", "9" * 30, "x" * 5000, "{{", "[]"]
ODD_TEXTS += ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "0001-01-01", "9999-12-31", 'eq(name, "\0")']
ODD_NUMBERS = [0, -1, 0.5, 1e-320, 2**31, 2**63 - 1, 2**63, -(2**63), 10**400, 1e308, float("inf"), float("nan")]
ODD = [*ODD_TEXTS, *ODD_NUMBERS, None, True, [], {}, [None], [[]], {"\0": "\ud83d"}]
_FORMATS = {"date-time": "2027-01-31T09:30:00Z", "date": "2027-01-25", "uri": "https://example.test"}

# Fields that these routes need, though their schemas do not say so.
_NEEDED = {
    "/platform/evaluators": {"name": "a", "type": "llm", "llm_evaluator": POLITE},
    "/platform/connections": {"provider": "openai", "api_key": "a-key"},
    "/feedback/formulas": {"formula_parts": [{"part_type": "weighted_key", "key": "part", "weight": 1}]},
}


def populate(api):
    """Make one of most things. Returns values that work, by a word in the name of a field that takes them."""
    dataset = api.post("/datasets", {"name": "questions"})["id"]
    example = api.post("/examples", {"dataset_id": dataset, "inputs": {"q": "a"}, "outputs": {"a": "b"}})["id"]
    experiment = api.post("/sessions", {"name": "trial", "reference_dataset_id": dataset})["id"]
    api.give(api.add_run(session_name="trial", reference_example_id=example), "ok", 1)
    run = api.add_run(extra=with_metadata(thread_id="chat"))
    connection = {"name": "default", "provider": "openai_compatible", "model": "judge", "base_url": api.url}
    api.post("/platform/connections", connection)
    evaluator = judge(api)
    rule = api.rule(evaluator)
    return {
        "feedback_id": [api.give(run, "ok", 1)["id"]],
        "backfill_id": [api.backfill(rule)["id"]],
        "price": [set_price(api)["id"]],
        "llm_evaluator": [POLITE],
        "code_evaluator$": [{"code": ALWAYS_ONE}],
        "evaluator_id": [evaluator["id"], api.evaluator()["id"]],
        "rule_id": [rule["id"]],
        "example(_ids?)?$": [example],
        "dataset(_ids?)?$": [dataset],
        "^experiment|baseline": [experiment],
        "session(_ids?)?$|project_id": [api.project(), experiment],
        "thread_id": ["chat"],
        "run_id|trace(_id|$)": [run["id"]],
        "filter$": ['eq(name, "agent")'],
        "key$": ["ok"],
        "owner$": ["-"],
        "^handle": [api.post("/repos", {"repo_handle": "prompt"})["repo"]["repo_handle"]],
        "reference$|version$|as_of": ["latest"],
        "workspace_id": [rule["tenant_id"]],
        "selects?$": ["id"],
        "email": ["someone@example.test"],
        "period_start": ["2027-01-25"],
        "name_or_id": ["default"],
    }


def known_for(known, name):
    return next((values for words, values in known.items() if re.search(words, name)), [])


class Walk:
    def __init__(self, spec, known, seed):
        self._spec = spec
        self._known = known
        self._random = random.Random(seed)
        self._made = defaultdict(list)
        self._share = 0

    def replies(self, http, tries):
        """Each with its route, and what was sent."""
        routes = [(method, path) for path, methods in self._spec["paths"].items() for method in methods]
        for method, template in sorted(routes, key=_turn):
            operation, accepted = self._spec["paths"][template][method], None
            for attempt in range(tries):
                # First look for a request that works, then change it a little at a time.
                is_odd = self._random.random() < (0.8 if accepted else 0.3 * (attempt > 2))
                parts = self._parts(template, operation, share=0.5 if accepted else 0.03 * min(attempt, 5))
                fresh = self._graft(parts, deepcopy(accepted)) if accepted else None
                if is_odd:
                    self._spoil(parts, fresh)
                url, body = _encode(template, parts)
                reply = http.request(method, url, content=body)
                if reply.status_code < 400 and not is_odd:
                    accepted = parts
                    with suppress(ValueError, KeyError, TypeError):
                        self._made[template].append(reply.json()["id"])
                yield f"{method.upper()} {template}", f"{url:.500} {body!s:.2000}", reply

    def _parts(self, template, operation, share):
        """With this share of the optional fields."""
        self._share = share
        parts = {"path": {}, "query": {}}
        schemas = {each["name"]: each["schema"] for each in operation.get("parameters", [])}
        for name in re.findall(r"\{(\w+)\}", template):
            made = self._made[template.partition(f"/{{{name}")[0]]
            is_new = made and not known_for(self._known, name)
            parts["path"][name] = made[0] if is_new else self._value(schemas.get(name, {"type": "string"}), name)
        for each in operation.get("parameters", []):
            if each["in"] == "query" and (each.get("required") or self._takes(each["name"])):
                parts["query"][each["name"]] = self._value(each["schema"], each["name"])
        if schema := operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema"):
            parts["body"] = self._value(schema, "")
            if template in _NEEDED and isinstance(parts["body"], dict) and share < 0.5:
                parts["body"] |= _NEEDED[template]
        elif re.fullmatch(r"/runs(/\{run_id\})?", template):
            parts["body"] = make_run()
        return deepcopy(parts)

    def _graft(self, parts, accepted):
        """Make `parts` the accepted request with one of its own fields, and a new name. Returns where that field is."""
        fields = [(kind, *field) for kind, part in parts.items() if isinstance(part, dict) for field in part.items()]
        parts.update(accepted)
        if isinstance(parts.get("body"), dict) and "name" in parts["body"]:
            parts["body"]["name"] = self._word()
        if fields and isinstance(parts[(field := self._random.choice(fields))[0]], dict):
            kind, name, parts[kind][name] = field
            return parts[kind], name
        return None

    def _spoil(self, parts, place):
        if place:
            places = [place, *_places(place[0][place[1]])]
        elif not (places := [each for part in parts.values() for each in _places(part)]):
            return
        holder, key = self._random.choice(places)
        alike = {str: ODD_TEXTS, int: ODD_NUMBERS, float: ODD_NUMBERS}.get(type(holder[key]), ODD)
        holder[key] = self._random.choice(self._random.choice([alike, alike, alike, ODD]))

    def _takes(self, name):
        return self._random.random() < (0.5 if name.endswith(("_id", "session")) and self._share else self._share)

    def _word(self):
        return f"w{self._random.randrange(10**6)}"

    def _value(self, schema, name, depth=0):
        choose = self._random.choice
        if "$ref" in schema:
            return self._value(self._spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]], name, depth)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self._value(choose([each for each in options if each.get("type") != "null"]), name, depth)
        if "enum" in schema or "const" in schema:
            return choose(schema.get("enum") or [schema["const"]])
        kind = schema.get("type")
        if fitting := [
            each for each in known_for(self._known, name) if kind == ("string", "object")[isinstance(each, dict)]
        ]:
            return choose(fitting)
        match kind:
            case "object" if "properties" in schema:
                fields, needed = schema["properties"].items(), schema.get("required", ())
                wanted = (field for field in fields if field[0] in needed or (depth < 4 and self._takes(field[0])))
                return {key: self._value(inner, key, depth + 1) for key, inner in wanted}
            case "array":
                return [self._value(schema.get("items", {}), name, depth + 1) for _ in range(choose([1, 1, 2]))]
            case "integer" | "number":
                return max(1, int(schema.get("minimum", 1)))
            case "boolean":
                return choose([True, False])
            case "string" if schema.get("format") == "uuid":
                return new_id()
            case "string":
                return _FORMATS.get(schema.get("format"), self._word())
        return {"a": "b"} if self._share > 0.1 else {}


def _turn(route):
    """Things are made first and deleted last, the outermost last of all, so that other routes have some to use."""
    method, path = route
    if method == "delete" or path.endswith("/delete"):
        return 4, -len(path)
    return ["post", "get", "put", "patch"].index(method), len(path)


def _encode(template, parts):
    path = template.format_map({name: _in_url(value) for name, value in parts["path"].items()})
    pairs = ((name, value if isinstance(value, list) else [value]) for name, value in parts["query"].items())
    query = "&".join(f"{name}={_in_url(value)}" for name, values in pairs for value in values)
    return f"{path}?{query}", json.dumps(parts["body"]) if "body" in parts else None


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def _in_url(value):
    return quote(value if isinstance(value, str) else json.dumps(value), safe="", errors="surrogatepass")
