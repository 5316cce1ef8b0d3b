"""Ordered sets of the job's ranks."""

from collections.abc import Iterable, Sequence

from .._job import RANK
from ._constants import ERR_RANK, IDENT, PROC_NULL, SIMILAR, UNDEFINED, UNEQUAL
from ._errors import MPIException, Named


class Group(Named):
    """Some of the job's ranks, in an order. Its methods do not communicate."""

    def __init__(self, ranks: Iterable[int] = ()) -> None:
        self._ranks = tuple(ranks)
        self.size = len(self._ranks)

    @property
    def rank(self) -> int:
        """This rank's position in the group, or `UNDEFINED`."""
        return self._ranks.index(RANK) if RANK in self._ranks else UNDEFINED

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Group) and self._ranks == other._ranks

    def __hash__(self) -> int:
        return hash(self._ranks)

    def Get_size(self) -> int:
        """The number of ranks."""
        return self.size

    def Get_rank(self) -> int:
        """This rank's position in the group, or `UNDEFINED`."""
        return self.rank

    def Incl(self, ranks: Sequence[int]) -> "Group":
        """The group of the ranks at these positions."""
        if len(set(ranks)) != len(ranks) or not all(0 <= rank < self.size for rank in ranks):
            raise MPIException(ERR_RANK, f"MPI_ERR_RANK: {list(ranks)} are not distinct ranks of a group of {self.size}")
        return Group(self._ranks[rank] for rank in ranks)

    def Excl(self, ranks: Sequence[int]) -> "Group":
        """The group without the ranks at these positions."""
        return self.Difference(self.Incl(ranks))

    def Range_incl(self, ranks: Sequence[tuple[int, int, int]]) -> "Group":
        """Like `Incl`, for triples of a first position, a last one and a stride."""
        return self.Incl([at for first, last, step in ranks for at in range(first, last + (1 if step > 0 else -1), step)])

    def Range_excl(self, ranks: Sequence[tuple[int, int, int]]) -> "Group":
        """Like `Excl`, for triples of a first position, a last one and a stride."""
        return self.Difference(self.Range_incl(ranks))

    def Union(self, other: "Group") -> "Group":
        """This group's ranks, and then the other's."""
        return Group(dict.fromkeys(self._ranks + other._ranks))

    def Intersection(self, other: "Group") -> "Group":
        """Those of this group's ranks that the other has."""
        return self.Difference(self.Difference(other))

    Intersect = Intersection

    def Difference(self, other: "Group") -> "Group":
        """Those of this group's ranks that the other lacks."""
        theirs = set(other._ranks)
        return Group(rank for rank in self._ranks if rank not in theirs)

    def Translate_ranks(self, ranks: Sequence[int] | None = None, group: "Group | None" = None) -> list[int]:
        """The positions in another group, by default the whole job, of the ranks at these positions."""
        own = [rank if rank == PROC_NULL else self._ranks[rank] for rank in (range(self.size) if ranks is None else ranks)]
        positions = {PROC_NULL: PROC_NULL} | {rank: at for at, rank in enumerate(group._ranks if group else ())}
        return [positions.get(rank, UNDEFINED) for rank in own] if group else own

    def Compare(self, other: "Group") -> int:
        """`IDENT`, `SIMILAR` if only the order differs, or `UNEQUAL`."""
        return IDENT if self == other else SIMILAR if set(self._ranks) == set(other._ranks) else UNEQUAL

    def Dup(self) -> "Group":
        """An equal group."""
        return Group(self._ranks)

    def Free(self) -> None:
        """Does nothing, as Python frees the group."""

    free = Free


GROUP_EMPTY = Group()
GROUP_NULL = None
