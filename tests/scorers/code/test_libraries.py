import hashlib
import sysconfig
from pathlib import Path

import numpy
import pytest

import scorewright
from scorewright.scorers.code import Tier
from tests.scorers.code.driver import Driver, values

STANDARD = """
import asyncio, dataclasses, datetime, difflib, hashlib, logging, sqlite3, uuid, zlib, zoneinfo
import jsonschema, numpy as np

@dataclasses.dataclass
class Point:
    x: "int"

def perform_eval(run):
    logging.warning("logged")
    summer = datetime.datetime.strptime("2024-07-01", "%Y-%m-%d").replace(tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
    return {
        "thread": asyncio.run(asyncio.to_thread(len, "abc")),
        "offset": summer.utcoffset().seconds,
        "hash": hashlib.sha256("é".encode("utf-16")).hexdigest(),
        "ratio": difflib.SequenceMatcher(None, "ab", "ac").ratio(),
        "sql": sqlite3.connect(":memory:").execute("select 2").fetchone()[0],
        "uuid": uuid.uuid4().version,
        "point": dataclasses.asdict(Point(5))["x"],
        "valid": jsonschema.Draft202012Validator({"type": "string"}).is_valid(1),
        "norm": np.linalg.norm(np.eye(2) @ np.array([3.0, 4.0])),
        "random": np.random.default_rng(0).random(3).size,
    }
"""

SCIENCE = """
import mimetypes
import pandas as pd
from scipy import stats

def perform_eval(run):
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer
    vectors = TfidfVectorizer().fit_transform(["red apple", "red apples apple", "blue sea", "deep blue sea"])
    labels = KMeans(2, n_init=3, random_state=0).fit_predict(vectors)
    frame = pd.DataFrame({"group": ["a", "a", "b"], "n": [1, 3, 8]})
    print(frame)
    return {
        "clustered": labels[0] == labels[1] != labels[2] == labels[3],
        "mean": frame.groupby("group").n.mean()["a"],
        "hour": pd.Timestamp("2024-01-01", tz="UTC").tz_convert("Asia/Tokyo").hour,
        "cdf": stats.norm.cdf(0),
        "type": mimetypes.guess_type("a.json")[0],
    }
"""

READ = """
import os
def perform_eval(run):
    def reaches(path):
        try:
            os.listdir(path) if os.path.isdir(path) else open(path).close()
        except PermissionError:
            return False
        return True
    return {name: reaches(path) for name, path in run.items()}
"""


@pytest.mark.parametrize("tier", [Tier.LANDLOCK, Tier.SECCOMP], indirect=True)
def test_the_standard_library_numpy_and_jsonschema_work(each_tier):
    outcome = each_tier.score(STANDARD)
    assert values(outcome) == {
        "thread": 3,
        "offset": 7200,
        "hash": hashlib.sha256("é".encode("utf-16")).hexdigest(),
        "ratio": 0.5,
        "sql": 2,
        "uuid": 4,
        "point": 5,
        "valid": 0,
        "norm": 5,
        "random": 3,
    }
    assert outcome.log == {"output": "WARNING:root:logged\n"}


@pytest.mark.parametrize("tier", [Tier.LANDLOCK, Tier.SECCOMP], indirect=True)
def test_the_science_extra_works(each_tier):
    outcome = each_tier.score(SCIENCE)
    assert values(outcome) == {
        "clustered": 1,
        "mean": 2,
        "hour": 9,
        "cdf": 0.5,
        "type": "application/json",
    }
    assert "Warning" not in outcome.log["output"]


def test_a_package_can_look_up_its_version(landlock):
    code = "from importlib.metadata import version\ndef perform_eval(run): return version('NumPy')"
    assert values(landlock.score(code)) == {"name": numpy.__version__}


@pytest.mark.parametrize("module", ["httpx", "scorewright", "pip"])
def test_other_installed_packages_cannot_be_imported(each_tier, module):
    assert "ModuleNotFoundError" in each_tier.score(f"def perform_eval(run):\n    import {module}").reason


def test_only_the_allowed_libraries_can_be_read(landlock):
    site, stdlib = Path(numpy.__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    paths = {
        "allowed": site / "numpy/__init__.py",
        "other package": site / "httpx/__init__.py",
        "list of packages": site,
        "packages of the base interpreter": stdlib / "site-packages",
        "source": Path(scorewright.__file__),
        "working folder": Path.cwd(),
    }
    reached = values(landlock.score(READ, {name: str(path) for name, path in paths.items() if path.exists()}))
    assert [name for name in reached if reached[name]] == ["allowed"]


def test_an_admin_can_allow_a_package_and_a_private_folder_inside_it_stays_hidden(landlock, tmp_path, monkeypatch):
    files = {
        "extra/__init__.py": "",
        "extra/part.py": "from needed import ANSWER",
        "extra/data/secret": "canary",
        "extra-1.dist-info/METADATA": "Name: extra\nVersion: 1\nRequires-Dist: needed",
        "extra-1.dist-info/RECORD": "extra/__init__.py,,\nextra/part.py,,",
        "needed.py": "ANSWER = 42",
        "needed-1.dist-info/METADATA": "Name: needed\nVersion: 1",
        "needed-1.dist-info/RECORD": "needed.py,,",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "extra/link").symlink_to("data")
    monkeypatch.syspath_prepend(tmp_path)
    code = "from extra.part import ANSWER\ndef perform_eval(run): return ANSWER"
    paths = {name: str(tmp_path / "extra" / name) for name in ("part.py", "data", "data/secret", "link/secret")}

    with Driver(packages=("Extra", "scorewright"), private=[tmp_path / "extra/data"]) as driver:
        driver.check(code, dependencies="extra==1")
        assert values(driver.score(code)) == {"name": 42}
        reached = values(driver.score(READ, paths | {"source": scorewright.__file__}))
    assert [name for name in reached if reached[name]] == ["part.py"]
