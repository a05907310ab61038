import pytest


@pytest.fixture
def dataset(client):
    return client.create_dataset("questions")


@pytest.fixture
def add(client, dataset):
    """Adds an example for each question, and returns their ids."""

    def add_examples(*questions, **fields):
        examples = [{"inputs": {"q": each}, "reference_outputs": {"a": each.upper()}} | fields for each in questions]
        return client.create_examples(dataset_id=dataset.id, examples=examples)["example_ids"]

    return add_examples


@pytest.fixture
def questions(client, dataset):
    return lambda **query: [each.inputs["q"] for each in client.list_examples(dataset_id=dataset.id, **query)]


@pytest.fixture
def experiment(ws, dataset):
    """Makes an experiment from (example id, scores) rows."""

    def run_experiment(name, *rows):
        project = ws.post("/sessions", {"name": name, "reference_dataset_id": str(dataset.id)})
        for example_id, scores in rows:
            run = ws.add_run(session_name=name, reference_example_id=example_id)
            for key, score in scores.items():
                ws.give(run, key, score)
        return project["id"]

    return run_experiment
