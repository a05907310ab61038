"""Replies to v2 queries: one page, as JSON or as the events that `streaming` calls ask for, or all pages in one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from fastapi import Header, Response
from fastapi.responses import StreamingResponse

from scorewright import jsontext
from scorewright.api.wire import Reply

Accept = Annotated[str, Header()]
Page = tuple[Sequence[Any], str | None]

_STREAM = "text/event-stream"


def page(items: Sequence[Any], next_cursor: str | None, accept: str = "") -> Response:
    content = {"items": items, "next_cursor": next_cursor}
    if _STREAM not in accept:
        return Reply(content)
    # Given plain JSON, those calls would find no events and report no results. Each event is a JSON Patch.
    patch = jsontext.dumps([{"op": "add", "path": "", "value": content}])
    # Payloads are stored as they were sent, which may be on several lines.
    lines = b"".join(b"data: %b\n" % line for line in patch.splitlines())
    return Response(b"event: data\n%b\nevent: end\ndata: {}\n\n" % lines, media_type=_STREAM)


def all_pages(read: Callable[[str | None], Page]) -> Response:
    """Holds one page at a time. The first is read at once, so that a bad request still gets its error."""

    def chunks(items: Sequence[Any], cursor: str | None) -> Iterator[bytes]:
        yield b'{"items":[' + jsontext.dumps(items)[1:-1]
        while cursor:
            items, cursor = read(cursor)
            if items:
                yield b"," + jsontext.dumps(items)[1:-1]
        yield b'],"next_cursor":null}'

    return StreamingResponse(chunks(*read(None)), media_type=Reply.media_type)
