__version__ = "0.1.0"

from typing import TYPE_CHECKING

if not TYPE_CHECKING:
    from ._moved import _old_module as __getattr__  # noqa: F401
