"""nutpie, without the half second that it spends on ArviZ's plots and Matplotlib."""

import sys
from importlib import import_module
from typing import Any

import arviz_base


class _DeferredArviz:
    """All that nutpie takes from ArviZ is in `arviz_base`. Anything else loads the whole."""

    def __getattr__(self, name: str) -> Any:
        return getattr(arviz_base if hasattr(arviz_base, name) else import_module("arviz"), name)


def import_nutpie() -> Any:
    if "arviz" in sys.modules:
        return import_module("nutpie")
    stand_in: Any = _DeferredArviz()
    sys.modules["arviz"] = stand_in
    try:
        return import_module("nutpie")
    finally:
        del sys.modules["arviz"]
