"""mpi4py's module `MPI`, on NEWT's runtime. Within a job, `from mpi4py import MPI` gives this module.

Any name of mpi4py that is missing here raises an error that says so.
"""

from typing import TYPE_CHECKING, Any

from ._comm import COMM_NULL as COMM_NULL
from ._comm import COMM_SELF as COMM_SELF
from ._comm import COMM_WORLD as COMM_WORLD
from ._comm import Cartcomm as Cartcomm
from ._comm import Comm as Comm
from ._comm import Intracomm as Intracomm
from ._constants import *
from ._datatype import *
from ._datatype import Datatype as Datatype
from ._environment import *
from ._errors import MPIException, unsupported
from ._group import GROUP_EMPTY as GROUP_EMPTY
from ._group import GROUP_NULL as GROUP_NULL
from ._group import Group as Group
from ._messages import Message as Message
from ._op import *
from ._pickle import Pickle as Pickle
from ._pickle import pickle as pickle
from ._request import REQUEST_NULL as REQUEST_NULL
from ._request import Prequest as Prequest
from ._request import Request as Request
from ._request import Status as Status

Exception = MPIException
Topocomm = Cartcomm
# Scripts look up the datatype for `array.dtype.char` here.
_typedict = {code: Datatype.of_dtype(code) for code in "?bBhHiIlLqQefdgFDG"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else unsupported(f"MPI.{name}")
