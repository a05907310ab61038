"""The script that a worker process runs.

Importing the enclosing packages would load much of the server. Empty stand-ins take their place, and leave again so
that evaluator code cannot import them.
"""

import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    folders = Path(__file__).resolve().parents
    for height, name in enumerate(("scorewright.scorers.code", "scorewright.scorers", "scorewright"), start=1):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folders[height])]

    from scorewright.scorers.code.worker.serve import main

    for name in [name for name in sys.modules if name.startswith("scorewright")]:
        del sys.modules[name]
    main(int(sys.argv[1]))
