"""Measures a `pulumi preview` of the running prod stack, with no changes."""

from functools import partial

from . import flat_program
from .figures import Figure, say
from .sandbox import Sandbox, stack_config
from .timing import ROOT, Cost, cost_of, in_turns
from .version_1 import version_1

ROUNDS = 5


def measure(sandbox: Sandbox) -> list[Figure]:
    with version_1(sandbox, "prod") as config:
        _bring_up(sandbox, config, "version 1")
        former, wrapper = in_turns(
            ROUNDS,
            partial(cost_of, sandbox.pulumi("preview", "--expect-no-changes"), sandbox.run),
            partial(cost_of, ["pulumi", "version"], sandbox.run),
        )
    _bring_up(sandbox, stack_config("prod"), "the present code")
    return compare(sandbox, former.seconds - wrapper.seconds)


def _bring_up(sandbox: Sandbox, config: dict[str, object], code: str) -> None:
    sandbox.restart()
    say(f"bringing prod up with {code}")
    sandbox.configure("prod", config)
    sandbox.up()


def compare(sandbox: Sandbox, version_1_seconds: float) -> list[Figure]:
    """Time the previews of Keelson and of a program with no logic, on one stack that neither changes."""
    resources, real = sandbox.resources(), (ROOT / "__main__.py").read_text()

    def preview(name: str, program: str) -> Cost:
        (sandbox.project / "__main__.py").write_text(program)
        cost = cost_of(sandbox.pulumi("preview", "--expect-no-changes"), sandbox.run)
        say(f"{name}: {cost.seconds:.1f} s")
        return cost

    try:
        keelson, floor, wrapper = in_turns(
            ROUNDS,
            partial(preview, "Keelson", real),
            partial(preview, "the flat program", flat_program.source(resources)),
            partial(cost_of, ["pulumi", "version"], sandbox.run),
        )
    finally:
        (sandbox.project / "__main__.py").write_text(real)
    # What the sandbox adds to each command would bring the ratio closer to 1.
    own, flat = (cost.seconds - wrapper.seconds for cost in (keelson, floor))
    what, against = f"preview, {sandbox.stack}, no changes", f"{len(resources)} resources with no logic"
    return [
        Figure(what, own, against, flat, "s", 1.2),
        Figure(what, own, "version 1's", version_1_seconds, "s", 0.7),
    ]
