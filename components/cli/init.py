"""`keelson init`: a new Pulumi project that runs on this installation of Keelson."""

import json
import os
import posixpath
import re
import shlex
import shutil
import site
import sys
import sysconfig
import venv
from importlib import metadata, util
from pathlib import Path
from subprocess import CalledProcessError

import click

from ..spec.findings import ConfigError, Report
from ..spec.loading.layers import NAMESPACE
from ..spec.loading.stack_file import read_stack_file
from ..spec.models.workflow import STACK_NAME
from .schema import SCHEMA_FILE, schema_text

PACKAGE = Path(__file__).parent.parent
# In a checkout, the files in data/ are links to the repository's own project and stacks.
DATA = PACKAGE / "data"
WORKFLOWS = PACKAGE / "review" / "data"
TOPOLOGIES = ("single", "dev", "ha", "prod")
ENVIRONMENT = ".venv"
# A different SDK means a different provider, and so a different preview.
PINNED = ("pulumi", "pulumi-aws", "pulumi-kubernetes", "pulumi-tls")
# An editor's hint, or what Pulumi added when a checkout's stack was deployed.
_NOT_TOPOLOGY = re.compile(
    r"^(# yaml-language-server|secretsprovider|encryptedkey|encryptionsalt):.*\n", re.M
)


def _requirement_for(url: str) -> str:
    # Older pips refuse `name @ URL` for a repository with no host.
    return url if "+file:" in url.partition("/")[0] else f"keelson @ {url}"


def requirement(origin: str) -> str:
    """Return the requirements line that installs Keelson from the source in a direct_url.json."""
    record = json.loads(origin)
    url: str = record["url"]
    details = []
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if digest := record.get("archive_info", {}).get("hashes", {}).get("sha256"):
        details.append(f"sha256={digest}")
    if folder := record.get("subdirectory"):
        details.append(f"subdirectory={folder}")
    url += f"#{'&'.join(details)}" if details else ""
    return f"--editable {url}" if record.get("dir_info", {}).get("editable") else _requirement_for(url)


def _own_requirement(source: str | None) -> str:
    if source is not None:
        if not re.fullmatch(r"[a-z][a-z0-9+]*://\S+", source):
            raise click.BadParameter(
                "must be a URL such as git+https://HOST/keelson.git@COMMIT or file:///PATH/TO.whl",
                param_hint="--source",
            )
        return _requirement_for(source)
    # A checkout on the path shows up as a distribution too, though nothing installed it.
    installed = next(
        (found for found in metadata.distributions(name="keelson") if found.read_text("RECORD")), None
    )
    if not (origin := installed and installed.read_text("direct_url.json")):
        raise click.ClickException(
            "The installer left no record of where Keelson came from, and on a package index the name "
            "`keelson` may be someone else's. Give its wheel's or repository's URL with --source."
        )
    return requirement(origin)


def _stack_file(topology: str, stack: str, stacks_folder: str = "stacks") -> dict[str, str]:
    # Without the blank line, Pulumi would put its encryptionsalt above it.
    modeline = f"# yaml-language-server: $schema={posixpath.relpath(SCHEMA_FILE, stacks_folder)}\n\n"
    text = _NOT_TOPOLOGY.sub("", (DATA / f"Pulumi.{topology}.yaml").read_text()).lstrip("\n")
    own_name = text.replace(f"api.{topology}.", f"api.{stack.lower().replace('_', '-')}.")
    return {posixpath.normpath(f"{stacks_folder}/Pulumi.{stack}.yaml"): modeline + own_name}


def _stacks_folder(folder: Path) -> str | None:
    """Return where a project of Keelson's in this folder keeps its stacks, or None if there is none."""
    try:
        project = read_stack_file(folder / "Pulumi.yaml", Report())
    except ConfigError:
        return None
    is_ours = isinstance(project, dict) and project.get("name") == NAMESPACE
    return str(project.get("stackConfigDir") or ".") if is_ours else None


def _files(topology: str, stack: str, own_requirement: str) -> dict[str, str]:
    requirements = [
        "# Keep this a URL: on a package index, the name keelson may be someone else's.",
        own_requirement,
        *(f"{name}=={metadata.version(name)}" for name in PINNED),
    ]
    return {
        "Pulumi.yaml": (DATA / "project.yaml").read_text(),
        "__main__.py": (DATA / "program.py").read_text(),
        **_stack_file(topology, stack),
        SCHEMA_FILE: schema_text(),
        "requirements.txt": "\n".join(requirements) + "\n",
        ".gitignore": f"{ENVIRONMENT}/\n__pycache__/\n",
        **{f".github/workflows/{file.name}": file.read_text() for file in sorted(WORKFLOWS.glob("*.yaml"))},
    }


def _obstacles(folder: Path, names: list[str]) -> list[str]:
    """Return the existing paths that are in the way of the project's files."""
    paths = [folder / name for name in names]
    parents = {parent for path in paths for parent in path.parents}
    found = [path for path in paths if os.path.lexists(path)]
    found += [parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()]
    # Pulumi takes these for the project's file too.
    found += [path for path in (folder / "Pulumi.yml", folder / "Pulumi.json") if path.exists()]
    return sorted(map(click.format_filename, found))


def _create_environment(folder: Path) -> None:
    """Create a virtualenv that sees this installation's packages, so Pulumi has nothing to download."""
    # Pulumi asks pip which providers a program needs, and some installers make environments without it.
    venv.create(folder, symlinks=os.name != "nt", with_pip=util.find_spec("pip") is None)
    own = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    lines = [f"import site; site.addsitedir({path!a})\n" for path in own]
    (packages / "keelson-installation.pth").write_text("".join(lines))


def _write(folder: Path, files: dict[str, str]) -> None:
    """Write the project's files. If anything fails, remove all that was written."""
    made: list[Path] = []
    try:
        for name, text in files.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    made.append(parent)
            with path.open("x") as file:
                made.append(path)
                file.write(text)
        if not os.path.lexists(folder / ENVIRONMENT):
            made.append(folder / ENVIRONMENT)
            _create_environment(folder / ENVIRONMENT)
    except BaseException:
        for path in reversed(made):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        raise


def _sandbox_command() -> str:
    """Return how to call this installation's keelson-sandbox: by name if it is on PATH, or else by path."""
    own = Path(sys.argv[0]).absolute().with_name("keelson-sandbox")
    found = shutil.which(own.name)
    return own.name if not own.exists() or (found and own.samefile(found)) else shlex.quote(str(own))


def _next_steps(folder: Path, stack: str) -> str:
    sandbox = _sandbox_command()
    return f"""
Rehearse it on this machine, with no AWS account:

  cd {shlex.quote(click.format_filename(folder))}
  {sandbox} start
  {sandbox} run -- pulumi up -s {stack}
  {sandbox} stop

To deploy it to AWS, edit stacks/Pulumi.{stack}.yaml, and then:

  pulumi stack init {stack}
  pulumi up"""


def _add_stack(folder: Path, topology: str, stack: str, stacks_folder: str) -> None:
    ((name, text),) = _stack_file(topology, stack, stacks_folder).items()
    path = folder / name
    if taken := [
        other for kind in (".yaml", ".yml", ".json") if os.path.lexists(other := path.with_suffix(kind))
    ]:
        name = click.format_filename(taken[0])
        raise click.ClickException(f"Nothing was written, since {name} is in the way. Name another --stack.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(text)
    except OSError as error:
        raise click.ClickException(f"Nothing was written: {error}") from None
    click.echo(f"Wrote {click.format_filename(path)}.\n{_next_steps(folder, stack)}")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--topology",
    type=click.Choice(TOPOLOGIES),
    default="dev",
    show_default=True,
    help="The cluster to start from.",
)
@click.option("--stack", help="The stack's name.  [default: the topology's]")
@click.option(
    "--source",
    metavar="URL",
    help="Where the project's requirements get Keelson.  [default: where it was installed from]",
)
def init(folder: Path, topology: str, stack: str | None, source: str | None) -> None:
    """Write a Pulumi project into DIR, or add a stack to the one there. Nothing is overwritten."""
    if not re.fullmatch(STACK_NAME, stack := topology if stack is None else stack):
        raise click.BadParameter("takes up to 100 letters, digits, -, _ and .", param_hint="--stack")
    if stacks_folder := _stacks_folder(folder):
        if source:
            raise click.BadParameter("is for a new project; edit requirements.txt", param_hint="--source")
        _add_stack(folder, topology, stack, stacks_folder)
        return
    own_requirement = _own_requirement(source)
    files = _files(topology, stack, own_requirement)
    environment = folder / ENVIRONMENT
    try:
        if obstacles := _obstacles(folder, list(files)):
            listed = "".join(f"\n  {path}" for path in obstacles)
            raise click.ClickException(
                f"Nothing was written, since these are in the way. Move them, or name another folder:{listed}"
            )
        is_foreign = os.path.lexists(environment) and environment.resolve() != Path(sys.prefix).resolve()
        _write(folder, files)
    except (OSError, ValueError, CalledProcessError) as error:  # venv raises all three
        raise click.ClickException(f"Nothing was written: {error}") from None
    click.echo(f"Wrote to {click.format_filename(folder)}:" + "".join(f"\n  {name}" for name in files))
    if is_foreign:
        click.echo(f"\nPulumi will use the {ENVIRONMENT} that was there. Install requirements.txt into it.")
    if re.search(r"[ +]file://", own_requirement):
        click.echo(
            "\nrequirements.txt gets Keelson from a path on this machine. "
            "Change that to a URL before colleagues or the workflows use the project."
        )
    click.echo(_next_steps(folder, stack))
