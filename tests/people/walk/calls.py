"""Every route of the running application, with requests for it worked out from its schema."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts

from tests.people.walk import examples
from tests.people.walk.things import KINDS, new_name
from tests.support.workspace import multipart_body, new_id

_KIND_OF = {f"{kind}_id{s}": kind for kind in KINDS for s in ("", "s")}
_KIND_OF |= {name: kind for kind, names in examples.NAMES_OF.items() for name in names.split()}
# A body that is a bare list of ids has no name, and is a list of runs.
_KIND_OF[""] = "run"
_PLACEHOLDER = re.compile(r"<(\*?\w+)>")


def pages_of(api):
    return next(each.kwargs["pages"].app for each in api.user_middleware if "pages" in each.kwargs)


def routes_of(api):
    for app in (api, pages_of(api)):
        schema = get_openapi(title="walk", version="1", routes=app.routes)
        for context in iter_route_contexts(app.routes):
            path = context.path.replace(":path}", "}")
            for method in sorted(set(getattr(context, "methods", None) or ["GET"]) - {"HEAD"}):
                operation = schema["paths"].get(path, {}).get(method.lower(), {})
                yield Route(method, path, app is not api, operation, schema.get("components", {}).get("schemas"))


@dataclass
class Route:
    """A call is a dictionary of `path`, `query`, and `json`, `parts` or `text`, with `<kind>` wherever an id goes."""

    method: str
    path: str
    is_page: bool
    operation: dict
    models: dict

    @property
    def name(self):
        return f"{self.method} {self.path}"

    def views(self):
        """Calls that work on the caller's own things."""
        found = examples.EXAMPLES.get(self.name, {})
        return [
            self._call(example, tab)
            for example in (found if isinstance(found, list) else [found])
            for tab in self._tabs()
        ]

    def probes(self):
        """Calls, each with the placeholders that are to be another workspace's."""
        views = self.views()
        for call in views:
            kinds = set(_PLACEHOLDER.findall(json.dumps(call))).intersection(KINDS)
            yield from ((call, {kind}) for kind in sorted(kinds))
            if len(kinds) > 1:
                yield call, kinds
        # Parameters may rule each other out, so an optional one is also tried with only those that are required.
        bare = [self._call({}, tab) for tab in self._tabs() if self.method == "GET"]
        for call in views + [each for each in bare if each not in views]:
            for part, schema in (("query", self._query()), ("json", self._body() or {})):
                for value in self._slots(schema, call.get(part)):
                    yield call | {part: value}, set(re.findall(r"<(\*\w+)>", json.dumps(value)))

    def send(self, http, call, value_of):
        made = {"new_id": new_id(), "new_name": new_name(), "today": f"{datetime.now(UTC):%Y-%m-%d}"}
        call = json.loads(_PLACEHOLDER.sub(lambda found: made.get(found[1]) or value_of(found[1]), json.dumps(call)))
        content, headers = call.get("text"), {"Content-Type": "application/json"}
        if "parts" in call:
            content, headers = multipart_body((n, v.encode() if isinstance(v, str) else v) for n, v in call["parts"])
        elif "json" in call:
            content = json.dumps(call["json"])
        headers["Accept"] = "text/html" if self.is_page else "*/*"
        path = self.path.format_map(call["path"])
        return http.request(self.method, path, params=call["query"], content=content, headers=headers)

    def _call(self, example, tab):
        call = {"path": {name: self._value(name, {}) for name in re.findall(r"{(\w+)}", self.path)}}
        call["query"] = self._value("", self._query()) | tab
        if body := self._body():
            call["json"] = self._value("", body)
        for part, given in example.items():
            call[part] = call[part] | given if isinstance(call.get(part), dict) else given
        return call

    def _query(self):
        found = [each for each in self.operation.get("parameters", ()) if each["in"] == "query"]
        required = [each["name"] for each in found if each["required"]]
        return {"type": "object", "properties": {each["name"]: each["schema"] for each in found}, "required": required}

    def _body(self):
        return self.operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")

    def _tabs(self):
        return [{"tab": tab} for tab in self._plain(self._query()["properties"].get("tab", {})).get("enum", ())] or [{}]

    def _plain(self, schema):
        if "$ref" in schema:
            return self.models[schema["$ref"].rpartition("/")[2]]
        return self._plain(schema["anyOf"][0]) if "anyOf" in schema else schema

    def _kind(self, name, schema):
        if name in ("id", "ids", "edit") or (name == "key" and "/secrets/" in self.path):
            return next((kind for part, kind in examples.OWN_KIND.items() if part in self.path), name)
        is_id = schema.get("format") == "uuid" or name.endswith(("_id", "_ids"))
        kind = _KIND_OF.get(name, name if is_id and name not in examples.NOT_OF_ANYTHING else None)
        assert kind in (None, *KINDS), f"{self.name}: add what `{name}` is the id of to Things and NAMES_OF"
        return kind

    def _value(self, name, schema):
        schema = self._plain(schema)
        match schema.get("type"):
            case "object":
                return {each: self._value(each, schema["properties"][each]) for each in schema.get("required", ())}
            case "array":
                return [self._value(name, schema["items"])]
            case "integer" | "number":
                return schema.get("minimum", 1)
            case "boolean":
                return False
        if kind := self._kind(name, schema):
            return f"<{kind}>"
        if name in examples.VALUES:
            return examples.VALUES[name]
        if schema.get("format") == "date-time":
            return "<today>"
        return schema.get("const") or schema.get("enum", [examples.NEW_NAME])[0]

    def _slots(self, schema, value, name=""):
        """Copies of `value`, each with `<*kind>` in one more place that takes an id, a filter or a search."""
        schema = self._plain(schema)
        if schema.get("type") == "array":
            yield from ([each] for each in self._slots(schema["items"], value[0] if value else None, name))
        elif "properties" in schema:
            value = self._value(name, schema) if value is None else value
            for field, inner in schema["properties"].items():
                yield from (value | {field: each} for each in self._slots(inner, value.get(field), field))
        elif schema.get("type") == "string" and "enum" not in schema:
            if kind := self._kind(name, schema):
                yield from [f"<*{kind}>"] * (value != f"<{kind}>")
            elif name.endswith("filter"):
                yield examples.FILTER.replace("<", "<*").replace('"', "'")
            elif name in examples.SEARCHES:
                yield "<*project_name>"
