"""Coverage-guided fuzzing of one target, on both databases at once. It needs `pip install atheris`.

    python -m tests.fuzz.parsers filter -max_total_time=300

Further arguments are libFuzzer's. The corpus, and any input that fails, are kept in .cache/fuzz.
"""

import multiprocessing
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["scorewright"]):
    from scorewright import app
    from scorewright.settings import Settings
    from tests.fuzz import targets
    from tests.support.postgres import postgres_server


def main(name, *options):
    target, corpus = targets.TARGETS[name], Path(".cache/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = corpus.with_suffix(".words")
    words.write_text("".join('"' + "".join(f"\\x{b:02x}" for b in word.encode()) + '"\n' for word in target.words))

    arguments = [name, str(corpus), f"-dict={words}", f"-artifact_prefix={corpus}-", "-timeout=10", *options]

    # libFuzzer ends its process with no clean-up, which would leave PostgreSQL running.
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        child = multiprocessing.Process(target=fuzz, args=(name, folder, postgres.new_database(), arguments))
        child.start()
        child.join()
    sys.exit(child.exitcode)


def fuzz(name, folder, postgres_url, arguments):
    with ExitStack() as stack:
        stores = []
        for url in (None, postgres_url):
            settings = Settings(data_dir=folder, database_url=url, secret_key="for fuzzing")
            services, admin = stack.enter_context(app.opened(settings))
            targets.fill(services.db, admin)
            stores.append((services.db, admin))
        atheris.Setup(arguments, lambda data: targets.TARGETS[name].check(data, stores))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
