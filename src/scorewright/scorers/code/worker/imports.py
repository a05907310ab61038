"""Importing from folders that cannot be listed.

Python finds modules by listing folders. Landlock can allow that only for a whole tree, which would show the names in
other packages and in private folders, so these folders get a finder that asks for each file by name.
"""

import contextlib
import importlib
import re
import sys
from collections.abc import Collection, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

from scorewright.scorers.code.worker.wire import Reach

# What each module imports only when it is first needed.
_LAZY_PARTS = {
    "builtins": "_strptime unicodedata encodings.ascii encodings.latin_1 encodings.cp1252 encodings.idna "
    "encodings.utf_8_sig encodings.utf_16 encodings.utf_16_le encodings.utf_16_be encodings.utf_32 "
    "encodings.unicode_escape encodings.raw_unicode_escape copy heapq",
    "asyncio": "concurrent.futures.thread",
    "concurrent.futures": "concurrent.futures.thread",
    "numpy": "numpy.char numpy.fft numpy.linalg numpy.ma numpy.polynomial numpy.random numpy.rec numpy.strings",
    "pandas": "pandas.io.formats.format pandas.io.formats.string pandas.io.formats.csvs pandas.core.methods.to_dict "
    "pandas.core.reshape.reshape",
}
_zones: list[object] = []


class _FolderFinder:
    def __init__(self, folder: str, allowed: Collection[str] | None) -> None:
        self._folder = Path(folder)
        self._allowed = allowed

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        if self._allowed is not None and name not in self._allowed:
            return None
        stem = self._folder / name.rpartition(".")[2]
        with contextlib.suppress(OSError):
            for file in (stem / "__init__.py", *(Path(f"{stem}{suffix}") for suffix in (*EXTENSION_SUFFIXES, ".py"))):
                if file.is_file():
                    return spec_from_file_location(name, file)
            if stem.is_dir():
                namespace = ModuleSpec(name, None)
                namespace.submodule_search_locations = [str(stem)]
                return namespace
        return None


class _MetadataFinder:
    """Serves the many packages that look up their own version."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, *arguments: object) -> None:
        return None

    def find_distributions(self, context: Any) -> Iterator[object]:
        from importlib.metadata import PathDistribution

        for name, folder in self._folders.items():
            if context.name is None or re.sub(r"[-_.]+", "-", context.name).lower() == name:
                yield PathDistribution(Path(folder))


def restrict(reach: Reach) -> None:
    sys.path[:] = [*reach["stdlib"], *reach["modules"]]
    finders: dict[str, Any] = {folder: _FolderFinder(folder, None) for folder in reach["unlisted"]}
    finders |= {folder: _FolderFinder(folder, names) for folder, names in reach["modules"].items()}
    sys.path_importer_cache.update(finders)
    sys.meta_path.append(_MetadataFinder(reach["metadata"]))


def attempt(module: str) -> bool:
    try:
        importlib.import_module(module)
    except Exception:
        return False
    return True


def load_lazy_parts(code: str) -> None:
    """Load what the code is likely to need later, for a process that is about to lose its files."""
    for module, parts in _LAZY_PARTS.items():
        if module in sys.modules:
            for part in parts.split():
                attempt(part)
    if parallel := sys.modules.get("sklearn.utils.parallel"):
        # scikit-learn reads /proc once, at the first fit, to find its BLAS. It has no public way to ask for that.
        with contextlib.suppress(Exception):
            parallel._get_threadpool_controller()
    if mimetypes := sys.modules.get("mimetypes"):
        mimetypes.init()
    # pandas uses the pure-Python twin of ZoneInfo, which has a cache of its own.
    for zoneinfo in filter(None, map(sys.modules.get, ("zoneinfo", "zoneinfo._zoneinfo"))):
        # A zone stays in its cache for as long as something refers to it.
        for key in {"UTC", *re.findall(r"""["']([A-Z][\w/+-]{1,40})["']""", code)}:
            with contextlib.suppress(Exception):
                _zones.append(zoneinfo.ZoneInfo(key))
