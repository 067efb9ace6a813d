# Static types for an old import path. `_moved` serves it at run time.
from .running.export import *  # noqa: F403
