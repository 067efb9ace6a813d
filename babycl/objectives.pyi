# Static types for an old import path. `_moved` serves it at run time.
from .nets.objectives import *  # noqa: F403
