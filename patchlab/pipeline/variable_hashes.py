"""Noticing that a run's variables have changed, without storing them."""

import hashlib
import os
from collections.abc import Mapping

from patchlab.context import Context
from patchlab.tools.manifest import Manifest


def variable_hashes(context: Context, run_id: str, manifest: Manifest, given: Mapping[str, str]) -> dict[str, str]:
    """Sixteen bits of each value's hash: enough to tell a change, and too few to tell the value. Empty if unset."""
    names = manifest.authentication.variable_names + manifest.passed_variables
    values = {name: context.environment.get(name, "") for name in names} | dict(given)
    return {name: text and hashlib.sha256(os.fsencode(run_id + text)).hexdigest()[:4] for name, text in values.items()}
