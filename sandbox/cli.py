"""The keelson-sandbox command. Each verb imports what it needs, so that `run` starts at once."""

import json
import os
import sys
from typing import Any, BinaryIO

import click

from . import daemon_files, progress
from .errors import SandboxError
from .operator import session

NOT_RUNNING = "The sandbox is not running. Start it with `keelson-sandbox start`."
# Everything from the command's name on belongs to the command.
PASS_THROUGH = {"allow_interspersed_args": False}


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SandboxError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(127 if isinstance(error, session.CommandNotFound) else 1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """AWS on one machine, for rehearsing a stack with real Pulumi and real machines."""


def _running() -> daemon_files.Running:
    if sandbox := daemon_files.running():
        return sandbox
    raise SandboxError(NOT_RUNNING)


@main.command()
@click.option("--vpn", is_flag=True, help="Give the operator a way into the VPCs.")
@click.option("--mirror", metavar="HOST", help="Close the network: HOST is the only site to download from.")
@click.option(
    "--harsh", is_flag=True, help="Throttle calls, lose replies, give stale reads and release slowly."
)
@click.option("--seed", type=int, help="Choose which calls --harsh strikes. Default: 1.")
@click.option(
    "--machines",
    type=click.Choice(["container", "vm"]),
    default="container",
    help="With vm, QEMU boots Debian's own kernel. Without KVM, that is over ten times slower.",
)
@click.option("--no-kvm", is_flag=True, help="Have QEMU emulate the processor, even if the host has KVM.")
def start(vpn: bool, mirror: str | None, harsh: bool, seed: int | None, machines: str, no_kvm: bool) -> None:
    """Start the sandbox, unless it is running. The first start fetches its tools."""
    if seed is not None and not harsh:
        raise click.UsageError("--seed has no effect without --harsh.")
    if no_kvm and machines != "vm":
        raise click.UsageError("--no-kvm has no effect without --machines vm.")
    virtualization = None
    if machines == "vm":
        virtualization = "emulated" if no_kvm or not os.access("/dev/kvm", os.R_OK | os.W_OK) else "kvm"
    harsh_seed = 1 if harsh and seed is None else seed
    from concurrent.futures import ThreadPoolExecutor

    from . import lifecycle, toolchain
    from .operator import report

    if daemon_files.running():
        progress.say("Already running.")
    # The operator's tools arrive while the machines' image is built.
    with ThreadPoolExecutor(1) as background:
        tools = background.submit(toolchain.prepare)
        sandbox = lifecycle.start(vpn, mirror, harsh_seed, virtualization)
        tools.result()
    if not sandbox.machines:
        progress.say(report.NO_MACHINES)


@main.command()
@click.option(
    "--all", "everything", is_flag=True, help="Also stop the other sandboxes, such as those of tests."
)
def stop(everything: bool) -> None:
    """Stop the sandbox, and discard its account, machines and stacks."""
    from . import lifecycle

    was_running = daemon_files.running()
    stopped = lifecycle.stop_all() if everything else 0
    lifecycle.stop()
    progress.say("Stopped." if was_running or stopped else "Not running.")


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which includes the account's inventory.")
def status(as_json: bool) -> None:
    """Show the instances, and what was made up, substituted or not rehearsed.

    Exits with 1 if the sandbox is not running.
    """
    from . import control
    from .operator import report

    if not (sandbox := daemon_files.running()):
        click.echo(json.dumps({"running": False}) if as_json else NOT_RUNNING)
        sys.exit(1)
    if as_json:
        facts = {
            "running": True,
            "machines": sandbox.machines,
            "vpn": sandbox.vpn,
            "mirror": sandbox.mirror,
            "harsh_seed": sandbox.harsh_seed,
            "virtualization": sandbox.virtualization,
            "api_url": sandbox.api_url,
        }
        click.echo(json.dumps(facts | control.status(), indent=2))
    else:
        click.echo("\n".join(report.describe(sandbox, control.status())))


@main.command(context_settings=PASS_THROUGH)
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...]) -> None:
    """Run pulumi, kubectl or any other command as the operator of this AWS."""
    session.run(_running(), command)


@main.command()
def shell() -> None:
    """Open a shell as the operator."""
    from .operator.shell import interactive_shell

    sandbox = _running()
    progress.say("In this shell, pulumi and kubectl act on the sandbox. Leave it with `exit`.")
    session.run(sandbox, interactive_shell())


@main.command()
def env() -> None:
    """Print settings that point this shell's pulumi and AWS clients at the sandbox.

    Use it as `eval "$(keelson-sandbox env)"`. It is enough for a preview. Only `run` reaches machines.
    """
    click.echo("\n".join(session.exports(_running())))


@main.command("exec", context_settings=PASS_THROUGH)
@click.argument("instance")
@click.argument("command", nargs=-1, required=True)
def exec_(instance: str, command: tuple[str, ...]) -> None:
    """Run a command as root on INSTANCE: an id, a Name tag or an address."""
    from . import control

    command = command[1:] if command[0] == "--" else command
    if not command:
        raise click.UsageError("Name a command after --.")
    session.become([*control.exec_argv(instance), *command])


@main.command()
@click.argument("instance")
def logs(instance: str) -> None:
    """Print the log of INSTANCE: an id, a Name tag or an address."""
    from . import control

    click.echo(control.logs(instance).rstrip("\n"))


@main.command()
@click.argument("kind")
@click.argument("target")
def fault(kind: str, target: str) -> None:
    """Break something.

    \b
    kill INSTANCE       end the machine without warning
    reboot INSTANCE     restart the machine
    interrupt INSTANCE  give a spot instance its notice, and end it two minutes later
    wipe-volume VOLUME  blank the volume with that id
    cut-zone ZONE       cut the availability zone off the network
    impair-zone ZONE    have EC2 fail to describe instances, but by the ids of other zones
    heal-zone ZONE      end either
    """
    from . import control

    control.fault(kind, target)


@main.command()
@click.argument("kind", type=click.Choice(["new", "established", "no-prefixes", "guardduty"]))
def account(kind: str) -> None:
    """Give the account a new one's quotas and free plan, or ample quotas again. It starts established.

    With no-prefixes, its auto-scaling groups ignore their templates' count of prefixes from now on.
    With guardduty, each VPC that exists gets GuardDuty's endpoint and security group.
    """
    from . import control

    control.set_account(kind)


@main.command()
@click.argument("state", type=click.Choice(["off", "on", "by-proxy"]))
def sites(state: str) -> None:
    """Take the download sites, the apt archive and the public registries down, or bring them back.

    With by-proxy, they and AWS's APIs answer only the operator's host, on which you can run a proxy.
    """
    from . import control

    control.set_download_sites(state)


@main.command()
@click.argument("file", type=click.File("rb"), required=False)
def policy(file: BinaryIO | None) -> None:
    """Hold the operator to the IAM policy in FILE, or - for standard input. With no FILE, lift that."""
    from . import control

    try:
        document = json.load(file) if file else None
        if file and not (isinstance(document, dict) and "Statement" in document):
            raise ValueError("it has no Statement")
    except ValueError as error:
        raise click.BadParameter(f"is not an IAM policy in JSON: {error}", param_hint="FILE") from None
    control.set_operator_policy(document)
