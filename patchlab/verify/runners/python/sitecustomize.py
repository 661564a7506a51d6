"""Python loads this from PYTHONPATH. It then gives way to the module of this name that it hides, if there is one."""

import sys
from importlib.machinery import PathFinder

if sys.version_info >= (3, 7):  # noqa: UP036
    import patchlab_runners  # type: ignore[import-not-found]  # noqa: F401

_hidden = PathFinder.find_spec(__name__, [one for one in sys.path if one != __file__.rpartition("/")[0]])
if _hidden and _hidden.loader:
    from importlib.util import module_from_spec

    sys.modules[__name__] = module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
