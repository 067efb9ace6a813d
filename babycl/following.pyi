# Static types for an old import path. `_moved` serves it at run time.
from .running.follow import *  # noqa: F403
