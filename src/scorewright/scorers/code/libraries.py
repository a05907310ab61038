"""Which installed packages evaluator code may use, and exactly which files that takes."""

import mimetypes
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scorewright.scorers.code.worker.wire import Reach

SCIENCE = {"pandas": "pandas", "scipy": "scipy", "sklearn": "scikit-learn"}
"""The packages of the `science` extra, by the name under which they are imported."""

_USUAL = ("numpy", "jsonschema", "tzdata", *SCIENCE.values())
_OWN_PACKAGE = Path(__file__).parents[2]
# Libraries see that these exist, and then fail if they cannot read them.
_SYSTEM_FILES = (
    "/dev/null",
    "/dev/urandom",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/sys/fs/cgroup/cpu.max",
    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
    "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
    *mimetypes.knownfiles,
)


@dataclass(frozen=True)
class Libraries:
    versions: dict[str, str]
    """Of every allowed package that is installed, by its canonical name."""
    reach: Reach

    def provides(self, module: str) -> bool:
        return any(module in names for names in self.reach["modules"].values())


def survey(packages: Sequence[str], private: Sequence[Path]) -> Libraries:
    stdlib = Path(sysconfig.get_path("stdlib")).resolve()
    extensions = [Path(folder).resolve() for folder in sys.path if folder.endswith("lib-dynload")]
    reach = Reach(stdlib=list(map(str, [stdlib, *extensions])), modules={}, metadata={}, readable=[], unlisted=[])
    roots = [stdlib, *extensions, *map(Path, (*zoneinfo.TZPATH, *_SYSTEM_FILES)), *_shared_objects()]

    distributions = _with_dependencies([*_USUAL, *packages])
    for name, distribution in distributions.items():
        site = Path(str(distribution.locate_file(""))).resolve()
        for entry in _top_level_entries(distribution):
            roots.append(site / entry)
            if entry.endswith(".dist-info"):
                reach["metadata"][name] = str(site / entry)
            elif not entry.endswith(".libs"):
                reach["modules"].setdefault(str(site), []).append(entry.partition(".")[0])

    hidden = [*private, Path.cwd(), _OWN_PACKAGE, stdlib / "site-packages", stdlib / "dist-packages"]
    hidden = [path.resolve() for path in hidden if path.exists() or path in private]
    holding_hidden = {parent for path in hidden for parent in path.parents}
    for root in {root.resolve() for root in roots}:
        _grant(root, set(hidden), holding_hidden, reach)
    return Libraries({name: distribution.version for name, distribution in distributions.items()}, reach)


def _grant(path: Path, hidden: set[Path], holding_hidden: set[Path], reach: Reach) -> None:
    """Landlock grants whole trees, so a tree with something to hide is granted entry by entry."""
    if path in hidden:
        return
    if path not in holding_hidden:
        reach["readable"].append(str(path))
        return
    reach["unlisted"].append(str(path))
    with suppress(OSError):
        for child in path.iterdir():
            if not child.is_symlink():
                _grant(child, hidden, holding_hidden, reach)


def _with_dependencies(names: Iterable[str]) -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    pending = list(names)
    while pending:
        name = canonicalize_name(pending.pop())
        if name in found or name in ("", "scorewright"):
            continue
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.distribution(name)
            needs = [Requirement(line) for line in found[name].requires or () if "extra ==" not in line]
            pending += [need.name for need in needs if need.marker is None or need.marker.evaluate({"extra": ""})]
    return found


def _top_level_entries(distribution: metadata.Distribution) -> set[str]:
    """What a package put directly in its site folder. An editable install has only its metadata there."""
    if record := distribution.read_text("RECORD"):
        entries = {line.partition(",")[0].partition("/")[0] for line in record.splitlines()}
    else:
        names = (distribution.read_text("top_level.txt") or "").split()
        entries = {name + suffix for name in names for suffix in ("", ".py")}
    return {entry for entry in entries - {"", ".", "..", "__pycache__"} if not entry.endswith(".pth")}


def _shared_objects() -> Iterator[Path]:
    """The system's libraries, file by file, because their folders hold other things too."""
    folders = {Path(sys.base_prefix, "lib"), Path("/usr/local/lib"), Path("/usr/lib")}
    with suppress(OSError):
        mapped = (Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
        folders |= {path.parent for path in mapped if path.name.startswith(("libc.", "libc-", "ld-"))}
    for folder in folders:
        yield from (path for path in folder.glob("lib*.so*") if path.is_file())
