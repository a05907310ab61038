"""A small support bot, traced with the `langsmith` SDK. It needs no model: its "model" fills in a sentence.

Run this file against any server, with the four variables that `scorewright serve` prints.
"""

import re
import time

from langsmith import Client, traceable

POLICIES = {
    "refund": "Refunds reach your card within 5 days of the return.",
    "shipping": "Shipping is free above 50 euros and takes 2 to 4 days.",
    "warranty": "Every product has a warranty of 2 years.",
    "退货": "收到商品后 30 天内可以退货。",
}
ORDERS = {"1042": "shipped on Monday", "1043": "waiting for payment by ana@example.com"}
QUESTIONS = [
    "How long does a refund take?",
    "Is shipping free?",
    "Where is order 1042?",
    "Where is order 9999?",
    "What about order 1043?",
    "Does the warranty cover the battery?",
    "可以退货吗？",
    "Can I pay in instalments?",
]


@traceable(run_type="retriever")
def find_policies(question):
    return [{"page_content": text} for topic, text in POLICIES.items() if topic in question.lower()]


@traceable(run_type="tool")
def look_up_order(number):
    if number not in ORDERS:
        raise LookupError(f"There is no order {number}")
    return f"Order {number} is {ORDERS[number]}."


@traceable(run_type="llm", metadata={"ls_provider": "example", "ls_model_name": "template"})
def write_reply(messages, facts):
    content = " ".join(facts) or "Yes, certainly, that is always possible."
    time.sleep(len(content) / 5000)
    usage = {"input_tokens": len(messages[-1]["content"].split()), "output_tokens": len(content.split())}
    return {"role": "assistant", "content": content, "usage_metadata": usage}


@traceable
def support_bot(messages, use_tools=True):
    question = messages[-1]["content"]
    facts = [document["page_content"] for document in find_policies(question)]
    try:
        facts += [look_up_order(number) for number in re.findall(r"\d{4}", question) if use_tools]
    except LookupError:
        return {"messages": [{"role": "assistant", "content": "Sorry, something went wrong."}], "facts": facts}
    reply = write_reply(messages, facts)
    return {"messages": [{"role": "assistant", "content": reply["content"]}], "facts": facts}


def ask(client, question, **tracing):
    return support_bot([{"role": "user", "content": question}], langsmith_extra={"client": client, **tracing})


if __name__ == "__main__":
    client = Client()
    for question in QUESTIONS:
        ask(client, question)
    client.flush()
