import random
import re

import pytest

from tests.fuzz.targets import TARGETS, fill


def mutations(target, count):
    """Seeds with a few of their tokens replaced, which gets further than changing bytes would in so few tries."""
    rng = random.Random(0)
    for _ in range(count):
        tokens = re.findall(rb'"[^"]*"|[\w.+-]+|.', rng.choice(target.seeds), re.DOTALL)
        for _ in range(rng.randint(1, 2)):
            word = rng.choice(target.words).encode()
            tokens[rng.randrange(len(tokens))] = rng.choice([word, b'"%s"' % word, rng.choice(tokens), b""])
        yield b"".join(tokens)


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_is_used_or_refused_with_a_message(ws, name):
    target, store = TARGETS[name], (ws.server.db, ws.caller)
    fill(*store)
    for data in [*target.seeds, *mutations(target, 150)]:
        target.check(data, [store])
