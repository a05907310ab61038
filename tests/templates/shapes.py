"""One answer, as each library puts it in a run's outputs."""


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def serialized(kind, text, **more):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", kind], "kwargs": {"content": text, **more}}


def outputs_with(text):
    thinking = {"type": "thinking", "thinking": "Let me see."}
    return {
        "named field": {"question": "Well?", "answer": text, "sources": ["faq.md"]},
        "returned text": {"output": text},
        "returned text in TypeScript": {"outputs": text},
        "only field": {"summary": text},
        "OpenAI chat": {"id": "c1", "choices": [{"finish_reason": "stop", "message": assistant(text)}]},
        "OpenAI completion": {"id": "c1", "choices": [{"finish_reason": "stop", "text": text}]},
        "OpenAI response": {
            "text": {"format": {"type": "text"}},
            "output": [
                {"type": "reasoning", "summary": []},
                assistant([{"type": "output_text", "text": text}], type="message"),
            ],
        },
        "Anthropic": assistant([thinking, {"type": "text", "text": text}], type="message", stop_reason="end_turn"),
        "Gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}], "model_version": "g"},
        "LangChain model": {"generations": [[{"text": text, "message": serialized("AIMessage", text)}]]},
        "LangChain message": {"output": {"type": "ai", "content": text, "tool_calls": []}},
        "LangGraph": {
            "messages": [
                {"type": "ai", "content": "Hi."},
                serialized("HumanMessage", "So?"),
                serialized("AIMessage", text),
            ]
        },
        "OpenTelemetry": {"messages": [assistant(text)]},
    }
