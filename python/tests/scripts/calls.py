"""Makes mpi4py's calls on four ranks, and writes what each gave to calls.json. It runs on mpi4py and on NEWT alike.

The numbers are small whole ones, so that no order of additions can change a sum.
"""

import array
import json
import operator

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib

ALL_OPS = "SUM PROD MAX MIN LAND LOR LXOR BAND BOR BXOR"
world = MPI.COMM_WORLD
seen = {}


def plain(value):
    if isinstance(value, np.ndarray):
        return [str(value.dtype), value.shape, repr(value.tolist()) if value.size < 200 else float(value.sum())]
    if isinstance(value, MPI.Status):
        return [value.Get_source(), value.Get_tag(), value.Get_count(MPI.BYTE)]
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(plain, value)]
    return {key: plain(item) for key, item in value.items()} if isinstance(value, dict) else repr(value)


def note(name, *values):
    assert name not in seen, name
    seen[name] = plain(values)


def raises(name, call):
    try:
        call()
    except MPI.Exception as error:
        note(name, "MPI.Exception", error.Get_error_class())
    except (TypeError, ValueError, BufferError) as error:
        note(name, type(error).__name__)
    else:
        note(name, "nothing")


def messages(comm):
    rank, size, status = comm.rank, comm.size, MPI.Status()
    right, left = (rank + 1) % size, (rank - 1) % size
    large = {"c": np.arange(30_000.0) + rank, "f": np.asfortranarray(np.ones((200, 90))), "gaps": np.arange(40_000)[::2]}
    for name, value in {"none": None, "dict": {"a": [rank, 2.5]}, "large": large}.items():
        got = comm.sendrecv(value, right, 5, source=left, recvtag=5, status=status)
        note(f"sendrecv {name}", got, status.source, status.tag)
    note("writable", got["c"].flags.writeable, got["f"].flags.f_contiguous)
    requests = [comm.isend(("first", rank), right, 1), comm.isend(("second", rank), right, 2)]
    note("by tag", comm.recv(source=left, tag=2), comm.recv(source=left, tag=1), MPI.Request.waitall(requests))
    requests = [comm.isend(number, right, 9 - number) for number in range(3)]
    note("in order", [(comm.recv(source=MPI.ANY_SOURCE, status=status), status.Get_tag()) for _ in range(3)])
    MPI.Request.Waitall(requests)
    comm.Barrier()

    for send in ["Send", "Ssend", "Isend", "Issend"]:
        into = np.full(8, -1, "i")
        receive = comm.Irecv([into, MPI.INT], left, MPI.ANY_TAG)
        request = getattr(comm, send)([np.arange(6, dtype="i") + rank, 5, MPI.INT], right, tag=32767)
        note(send, request and request.Wait(), receive.Wait(status), into, status, status.Get_count(MPI.INT), bool(receive))
    into = np.zeros(6)
    comm.Sendrecv([np.arange(6.0), (2, 3), MPI.DOUBLE], right, 0, [into, (2, 1), "d"], left, 0)
    note("displacements", into)
    mine = array.array("h", [rank, 7])
    comm.Sendrecv_replace(mine, right, source=left)
    text = bytearray(5)
    comm.Sendrecv([b"abc", MPI.CHAR], right, recvbuf=[text, MPI.CHAR], source=left)
    note("other buffers", mine, text)
    comm.Sendrecv([None, MPI.INT], right, 3, [None, 0, MPI.INT], left, 3, status)
    note("empty", status)

    request = comm.Isend(np.arange(rank + 2.0), right, 4)
    note("Probe", comm.Probe(MPI.ANY_SOURCE, 4, status), status, comm.Iprobe(left, 4), comm.Iprobe(left, 77))
    into = np.empty(status.Get_count(MPI.DOUBLE))
    comm.Recv(into, status.source, status.tag)
    note("after Probe", into, request.Wait(), request == MPI.REQUEST_NULL)
    request = comm.isend("taken", right, 6)
    message = comm.mprobe(left, 6)
    note("mprobe", comm.iprobe(left, 6), message.recv(), comm.improbe(left, 6), request.wait())

    comm.Send(np.ones(1), MPI.PROC_NULL)
    comm.Recv(into, MPI.PROC_NULL, status=status)
    note("PROC_NULL", comm.recv(source=MPI.PROC_NULL), into, status, comm.irecv(source=MPI.PROC_NULL).wait())
    never = comm.Irecv(into, left, 99)
    note("untested", never.Test(), MPI.Request.Testany([never]), MPI.Request.Testall([never]), MPI.Request.testall([never]))
    never.Cancel()
    never.Wait(status)
    note("cancelled", status.Is_cancelled(), MPI.Request.Waitany([never]), MPI.Request.Waitsome([never]), never.test())
    requests = [comm.irecv(source=other, tag=8) for other in range(size)]
    sends = [comm.isend(rank * 10, other, 8) for other in range(size)]
    note("waitany", sorted(MPI.Request.waitany(requests) for _ in range(size)), MPI.Request.testany(requests))
    statuses = []
    MPI.Request.Waitall([comm.Irecv(np.empty(2), left, 11), comm.Isend(np.ones(2), right, 11), *sends], statuses)
    note("statuses", len(statuses), statuses[0])

    sent, into = np.zeros(1), np.zeros(1)
    persistent, got = [comm.Send_init(sent, right, 12), comm.Recv_init(into, left, 12)], []
    for sent[0] in (rank, rank + 0.5):
        MPI.Prequest.Startall(persistent)
        MPI.Prequest.Waitall(persistent)
        got.append(float(into[0]))
    note("persistent", got)
    request = comm.Isend(np.ones(3), right, 13)
    raises("truncation", lambda: comm.Recv(np.empty(2), left, 13))
    request.Wait()
    raises("no such rank", lambda: comm.send(1, size))
    raises("negative tag", lambda: comm.send(1, right, -5))
    raises("gaps", lambda: comm.Send(np.ones(8)[::2], right))
    raises("no buffer", lambda: comm.Send(5, right))


def objects(comm, name):
    rank, size, root = comm.rank, comm.size, comm.size - 1
    note(f"{name} bcast", comm.bcast({"from": rank, "large": np.arange(9000.0)}, root), comm.bcast(rank or None))
    note(f"{name} gather", comm.gather([rank] * rank, root), comm.allgather(None if rank else "zero"))
    note(f"{name} scatter", comm.scatter(range(10, 10 + size) if rank == root else None, root))
    note(f"{name} alltoall", comm.alltoall([(rank, to) for to in range(size)]))
    cases = [(rank + 1, op) for op in ALL_OPS.split()]
    cases += [([rank], "SUM"), (np.arange(3) * rank, "SUM"), ((rank % 2, rank), "MAXLOC"), ((rank // 2, -rank), "MINLOC")]
    user = MPI.Op.Create(lambda left, right, _: left + right, commute=False)
    for number, (value, op) in enumerate(
        [*((it, getattr(MPI, op)) for it, op in cases), (str(rank), user), ([rank], operator.add)]
    ):
        results = comm.allreduce(value, op), comm.reduce(value, op, root), comm.scan(value, op), comm.exscan(value, op)
        note(f"{name} reduction {number}", *results)


def both_forms(comm, title, name, make, *more):
    """Makes a collective, and then its non-blocking form, on fresh buffers."""
    for form in (name, "I" + name.lower()):
        buffers = make()
        request = getattr(comm, form)(*buffers, *more)
        if request:
            request.Wait()
        note(f"{title} {form}", [it[0] if isinstance(it, list) else it for it in buffers if it is not MPI.IN_PLACE])


def buffers(comm, title):
    rank, size, root = comm.rank, comm.size, comm.size - 1
    counts = [(other + 1) % 3 for other in range(size)]
    starts = [3 * (size - 1 - other) for other in range(size)]
    own = lambda count=2: np.arange(count) + 10.0 * rank
    room = lambda count=2 * size: np.full(count, -1.0)
    at_root = lambda buffer: buffer if rank == root else None
    spread = lambda buffer: [buffer, counts, starts, MPI.DOUBLE]
    both_forms(comm, title, "Bcast", lambda: [own(5)], root)
    both_forms(comm, f"{title} large", "Bcast", lambda: [own(300_000)], root)
    both_forms(comm, title, "Gather", lambda: [own(), at_root(room())], root)
    both_forms(comm, title, "Gatherv", lambda: [own(counts[rank]), at_root(spread(room(3 * size)))], root)
    both_forms(comm, f"{title} counts", "Gatherv", lambda: [own(counts[rank]), [room(sum(counts)), np.array(counts)]], root)
    both_forms(comm, title, "Scatter", lambda: [at_root(own(2 * size)), room(2)], root)
    both_forms(comm, title, "Scatterv", lambda: [at_root(spread(own(3 * size))), room(counts[rank])], root)
    both_forms(comm, f"{title} even", "Scatterv", lambda: [own(2 * size + 1), room(2 + (rank == 0))], root)
    both_forms(comm, title, "Allgather", lambda: [own(), [room(), 2, MPI.DOUBLE]])
    both_forms(comm, title, "Allgatherv", lambda: [own(counts[rank]), [room(3 * size), (counts, starts), MPI.DOUBLE]])
    both_forms(comm, title, "Alltoall", lambda: [own(2 * size), room()])
    both_forms(comm, title, "Alltoallv", lambda: [spread(own(3 * size)), [room(3 * size), (counts[rank], 3)]])
    for name in ("Allreduce", "Scan"):
        both_forms(comm, title, name, lambda: [own(), room(2)])
        both_forms(comm, f"{title} in place", name, lambda: [MPI.IN_PLACE, own()], MPI.MAX)
    both_forms(comm, f"{title} large", "Allreduce", lambda: [own(300_000), room(300_000)])
    both_forms(comm, title, "Exscan", lambda: [own(), room(2)])
    both_forms(comm, title, "Reduce", lambda: [own(), at_root(room(2))], MPI.PROD, root)
    both_forms(comm, title, "Reduce_scatter", lambda: [own(sum(counts)), room(counts[rank])], counts)
    both_forms(comm, title, "Reduce_scatter_block", lambda: [own(2 * size), room(2)])

    title += " in place"
    both_forms(comm, title, "Reduce", lambda: [MPI.IN_PLACE, own()] if rank == root else [own(), None], MPI.SUM, root)
    both_forms(comm, title, "Gather", lambda: [MPI.IN_PLACE, own(2 * size)] if rank == root else [own(), None], root)
    both_forms(comm, title, "Scatter", lambda: [own(2 * size), MPI.IN_PLACE] if rank == root else [None, room(2)], root)
    both_forms(comm, title, "Allgather", lambda: [MPI.IN_PLACE, own(2 * size)])
    both_forms(comm, title, "Allgatherv", lambda: [MPI.IN_PLACE, spread(own(3 * size))])
    both_forms(comm, title, "Alltoall", lambda: [MPI.IN_PLACE, own(2 * size)])
    comm.Ibarrier().Wait()


def operations(comm):
    rank = comm.rank
    by_types = {"bBhHiIlLqQ": ALL_OPS, "fdg": "SUM PROD MAX MIN", "FD": "SUM PROD"}
    for codes, ops in (by_types | {"?": "LAND LOR LXOR"}).items():
        for code in codes:
            for op in ops.split():
                mine, into = np.array([rank, 2, rank % 2]).astype(code), np.zeros(3, code)
                comm.Allreduce(mine * 1j if code in "FD" else mine, into, getattr(MPI, op))
                note(f"{op} of {code}", into, dtlib.from_numpy_dtype(code).Get_size())
    pairs = np.array([(rank % 2, rank), (-rank, rank)], np.dtype("d,i", align=True))
    for op in ("MAXLOC", "MINLOC"):
        into = np.zeros_like(pairs)
        comm.Allreduce([pairs, MPI.DOUBLE_INT], [into, MPI.DOUBLE_INT], getattr(MPI, op))
        note(op, into.tolist())

    def multiply(left, right, datatype):
        assert datatype == MPI.DOUBLE
        right = np.frombuffer(right).reshape(2, 2)
        right[:] = np.frombuffer(left).reshape(2, 2) @ right

    op, into = MPI.Op.Create(multiply), np.empty((2, 2))
    for name in ("Allreduce", "Scan"):
        getattr(comm, name)(np.array([[1.0, rank], [rank % 2, 2]]), into, op)
        note(f"{name} of matrices", into)
    scalar, unaligned = np.zeros(()), np.zeros(17, "B")[rank % 2 :][:16].view("d")
    comm.Allreduce(np.float64(rank), scalar)
    comm.Allreduce(np.ones(2), [unaligned, MPI.DOUBLE])
    note("odd buffers", scalar, unaligned)
    raises("other lengths", lambda: comm.Allreduce(np.ones(2), np.ones(3)))
    raises("other types", lambda: comm.Allreduce(np.ones(2), np.ones(2, "f")))
    raises("bits of floats", lambda: comm.Allreduce(np.ones(2), np.ones(2), MPI.BAND))
    raises("uneven blocks", lambda: comm.Allgather(np.ones(1), np.ones(5)))


def communicators():
    rank = world.Get_rank()
    copy, three = world.Dup(), world.Split(MPI.UNDEFINED if rank == 1 else 7, -rank)
    requests = [world.isend("world", rank), copy.isend("copy", rank)]
    note("apart", copy.recv(), world.recv(), MPI.Request.waitall(requests))
    note("comparisons", world.Compare(copy), world.Compare(world), copy == world, three == MPI.COMM_NULL, bool(three))
    if three:
        objects(three, "three")
        buffers(three, "three")
        note("nested", three.Split(three.rank % 2).allgather(rank), three.Get_group().Translate_ranks(None, world.group))
    copy.Free()
    note("freed", copy == MPI.COMM_NULL, MPI.COMM_SELF.allgather(rank), world.Get_name(), world.Is_inter())
    odd, rest = world.group.Incl([3, 1]), world.group.Excl([0])
    sets = MPI.Group.Union(odd, rest), MPI.Group.Intersection(rest, odd), MPI.Group.Difference(rest, odd)
    note("groups", odd.rank, odd.size, [it.Translate_ranks(None, world.group) for it in sets])
    made = world.Create(odd), world.Create_group(rest)
    note("Create", [it.allgather(rank) if it else None for it in made])

    note("dims", [MPI.Compute_dims(count, dims) for count in (1, 6, 12, 16, 30) for dims in (1, 2, 3, [0, 1, 0])])
    grid = world.Create_cart([2, 2], periods=[True, False])
    note("grid", grid.dims, grid.periods, grid.coords, grid.Get_topo(), grid.Get_coords(2), grid.Get_cart_rank([3, 1]))
    note("Shift", [grid.Shift(axis, by) for axis in (0, 1) for by in (1, -1)], grid.topology == MPI.CART, grid.Dup().dims)
    row = grid.Sub([False, True])
    note("Sub", row.dims, row.rank, row.allgather(rank))
    line = world.Create_cart([3], periods=[False])
    if line:
        into = np.full(2, -1)
        line.Neighbor_alltoall(np.array([rank, rank + 10]), into)
        note("neighbours", into, line.neighbor_allgather(rank))
    note("clock", MPI.Wtime() <= MPI.Wtime(), MPI.Is_initialized(), MPI.Is_finalized(), MPI.Get_processor_name())


messages(world)
objects(world, "world")
buffers(world, "world")
operations(world)
communicators()
everything = world.gather(seen)
if everything:
    with open("calls.json", "w") as file:
        json.dump({f"{name} on rank {rank}": it for rank, calls in enumerate(everything) for name, it in calls.items()}, file)
