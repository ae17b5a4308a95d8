"""The process that serves AWS's APIs and runs the machines. `lifecycle.start` launches it."""

import argparse
import logging
import os
import resource
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Listener
from typing import NoReturn

from . import control, daemon_files
from .aws.account import Account
from .aws.harsh import Harsh
from .errors import SandboxError
from .hosts import addresses, console, services, web
from .hosts.capacity import Capacity
from .hosts.cgroups import Limits
from .hosts.fleet import Fleet, Problems
from .hosts.machine import Machine
from .hosts.network import Network
from .hosts.supervisor import Supervisor
from .hosts.virtual_machine import VirtualMachine
from .mirror.site import Site

STEP_SECONDS = 0.5

log = logging.getLogger(__name__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", action="store_true")
    parser.add_argument("--memory", type=int, help="bytes that all sandboxes on the host may take")
    parser.add_argument("--tasks", type=int, help="tasks that all sandboxes on the host may have")
    parser.add_argument("--vpn", action="store_true")
    parser.add_argument("--mirror")
    parser.add_argument("--harsh-seed", type=int)
    parser.add_argument("--virtualization", choices=["kvm", "emulated"])
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o022)  # machines inherit it, and the files that they are given
    capacity = None
    if options.machines:
        _become_init()
        capacity = Capacity(Limits(options.memory, options.tasks))
    supervisor, description = _assemble(
        capacity, options.vpn, options.mirror, options.harsh_seed, options.virtualization
    )
    with control.socket_path() as path, Listener(path, "AF_UNIX", backlog=64) as listener:
        threading.Thread(target=_take_requests, args=[listener, supervisor], daemon=True).start()
        daemon_files.announce(description)
        while True:
            supervisor.step()
            time.sleep(STEP_SECONDS)


def _become_init() -> None:
    """Fork, and return in the child. The parent stays as pid 1 to reap machines until the child ends."""
    if os.getpid() != 1:
        sys.exit("Machines are booted only inside the daemon's own namespaces: use `keelson-sandbox start`.")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if child := os.fork():
        while os.wait()[0] != child:
            pass
        os._exit(1)


def _assemble(
    capacity: Capacity | None,
    vpn: bool,
    mirror: str | None,
    harsh_seed: int | None,
    virtualization: str | None,
) -> tuple[Supervisor, daemon_files.Running]:
    """Start the servers. Without `capacity` no machines boot, and only the APIs run."""
    harsh = None if harsh_seed is None else Harsh(harsh_seed)
    account, problems = Account(console.output, capacity.shortage if capacity else None, harsh), Problems()
    loopback = socket.create_server(("127.0.0.1", 0))
    port = loopback.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    web.serve(loopback, account.app)
    if capacity is None:
        description = daemon_files.Running(False, vpn, url, url, [], None, mirror, harsh_seed)
        return Supervisor(account, problems, None, None), description

    site = Site(mirror=mirror)
    network = Network(vpn, site.hosts, account.instance_credentials)
    web.serve(network.operator.listen("127.0.0.1", port), account.app)
    internet = services.by_host(account, site)
    web.serve(network.internet.listen("0.0.0.0", 80), internet)
    web.serve(network.internet.listen("0.0.0.0", 443), internet, tls=True)
    # Our /proc is reached from outside through the root of the process that `start` launched.
    enter_operator = ["nsenter", f"--net=/proc/{daemon_files.daemon_pid()}/root{network.operator.path}"]
    description = daemon_files.Running(
        True, vpn, url, url, enter_operator, addresses.PUBLIC_RESOLVER, mirror, harsh_seed, virtualization
    )
    new_machine = partial(VirtualMachine, uses_kvm=virtualization == "kvm") if virtualization else Machine
    return Supervisor(account, problems, Fleet(network, problems, new_machine), site), description


def _take_requests(listener: Listener, supervisor: Supervisor) -> NoReturn:
    """Answer each client in a thread. Other users can't connect, as the state folder is closed to them."""
    while True:
        threading.Thread(target=_answer, args=[listener.accept(), supervisor], daemon=True).start()


def _answer(client: Connection, supervisor: Supervisor) -> None:
    with client, suppress(EOFError, ConnectionError):
        request, arguments = client.recv()
        try:
            answer = getattr(supervisor, request)(*arguments)
        except SandboxError as error:
            answer = error
        except Exception as error:
            log.exception(request)
            answer = SandboxError(f"The sandbox failed: {error!r}. Its {daemon_files.LOG_FILE} has more.")
        client.send(answer)


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        # The servers' threads would keep a daemon alive that no longer does its job.
        log.exception("The daemon failed")
        os._exit(1)
