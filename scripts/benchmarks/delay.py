"""Network namespaces joined by a switch that delays packets. It runs in user space, as many kernels lack netem.

Local jobs use only 127.0.0.1, so each namespace has a range of ports of its own, and the switch routes by port.
"""

import ctypes
import fcntl
import multiprocessing
import os
import select
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .common import output_of

DEVICE, MTU = "delay", 65_000
TUNSETIFF, IFF_TUN, IFF_NO_PI, CLONE_NEWNET = 0x400454CA, 0x0001, 0x1000, 0x40000000
FIRST_PORT, PORTS_EACH = 10_000, 500
IPV4_WITHOUT_OPTIONS = 0x45


def switch(tunnels: list[int], seconds: float) -> None:
    # A real network does not wait for a core on which a rank is computing.
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    held: deque[tuple[float, bytes]] = deque()
    while True:
        for tunnel in select.select(tunnels, [], [], max(0, held[0][0] - time.monotonic()) if held else None)[0]:
            with suppress(BlockingIOError):
                while True:
                    held.append((time.monotonic() + seconds, os.read(tunnel, MTU)))
        while held and held[0][0] <= time.monotonic():
            packet = held.popleft()[1]
            if packet[0] == IPV4_WITHOUT_OPTIONS:
                os.write(tunnels[(int.from_bytes(packet[22:24]) - FIRST_PORT) // PORTS_EACH], packet)


def new_network(number: int) -> tuple[int, int]:
    """Moves this process into a new namespace whose TCP goes through a tunnel. Returns descriptors of both."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        raise SystemExit("cannot make a network namespace")
    tunnel = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", DEVICE.encode(), IFF_TUN | IFF_NO_PI))
    for setting in ["route_localnet", "accept_local"]:
        Path("/proc/sys/net/ipv4/conf", DEVICE, setting).write_text("1")
    first = FIRST_PORT + number * PORTS_EACH
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(f"{first} {first + PORTS_EACH - 1}")
    for command in [
        "link set lo up",
        f"link set dev {DEVICE} mtu {MTU} txqueuelen 20000 up",
        f"route add 127.0.0.1 dev {DEVICE} src 127.0.0.1 table 100",
        # Packets from the tunnel are delivered locally, and all other TCP packets are sent into the tunnel.
        f"rule add pref 1 iif {DEVICE} lookup local",
        f"rule add pref 2 ipproto {socket.IPPROTO_TCP:d} lookup 100",
        "rule add pref 3 lookup local",
        "rule del pref 0",
    ]:
        output_of("ip", *command.split())
    return os.open("/proc/self/ns/net", os.O_RDONLY), tunnel


@contextmanager
def distant_workers(scratch: Path, max_workers: int, seconds: float) -> Iterator[Callable[[], list[object]]]:
    """Yields a function that returns a prefix for a local job's command, which gives each worker its own namespace.

    This process stays in one further namespace, which the coordinator inherits.
    """
    networks, tunnels = zip(*map(new_network, range(max_workers + 1)), strict=True)
    preload, offers = scratch / "own_network.so", scratch / "networks"
    output_of("gcc", "-shared", "-fPIC", Path(__file__).with_name("own_network.c"), "-o", preload)
    offers.mkdir()

    def launcher() -> list[object]:
        for network in networks[:max_workers]:
            with suppress(FileExistsError):
                (offers / str(network)).symlink_to(f"/proc/{os.getpid()}/fd/{network}")
        return ["env", f"LD_PRELOAD={preload}", f"NETWORKS_ON_OFFER={offers}"]

    line = multiprocessing.get_context("fork").Process(target=switch, args=(list(tunnels), seconds), daemon=True)
    line.start()
    try:
        yield launcher
    finally:
        line.kill()
        line.join()
