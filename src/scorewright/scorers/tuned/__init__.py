"""Tuned evaluators: small trained heads on a sentence encoder that runs on this machine.

What is named here needs no extra. The modules that only the worker imports need the `local` one.
"""

from scorewright.scorers.tuned.definition import Passage, Task, TunedDefinition
from scorewright.scorers.tuned.process import TunedModels, check_installed

__all__ = ["Passage", "Task", "TunedDefinition", "TunedModels", "check_installed"]
