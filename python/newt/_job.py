"""This process's place in its job. Outside a job, it is the only rank."""

import tempfile

from . import _native

_about = _native.about()
IS_IN_JOB = _about is not None
RANK, SIZE, SEED, HAS_OUTPUT, SCRATCH = _about or (0, 1, 0, False, tempfile.gettempdir())
