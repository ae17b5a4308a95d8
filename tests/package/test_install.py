"""The wheel and the git URL, installed outside the checkout. To save time, dependencies are borrowed."""

import ast
import hashlib
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from keelson_sandbox import emulator
from pulumi_keelson.cli.init import TOPOLOGIES
from tests.package.support import ROOT, make_repository, run

pytestmark = pytest.mark.slow

OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    return folder, make_repository(folder)


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """By way of an sdist, which holds no links and only the files that it was told of."""
    folder = tmp_path_factory.mktemp("dist")
    script = "import sys; from setuptools import build_meta; build_meta.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", script, folder, cwd=repository[0])
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, *folder.glob("*.tar.gz"), cwd=folder)
    [built] = folder.glob("*.whl")
    return built


def install(folder, *arguments):
    venv.create(folder, symlinks=True)
    # A plain path, so that the checkout's own editable install stays out of it.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = (folder / "bin/python", "-m", "pip", "install", "--ignore-installed", "--no-compile")
    run(*pip, *OFFLINE, *arguments, cwd=folder)
    return folder / "bin/keelson"


def assert_project_works(keelson, folder, topology, requirement):
    run(keelson, "init", "shop", "--topology", topology, cwd=folder)
    project = folder / "shop"
    assert requirement in (project / "requirements.txt").read_text().splitlines()
    pip = (project / ".venv/bin/python", "-m", "pip", "install", "--dry-run", *OFFLINE)
    run(*pip, "--requirement", "requirements.txt", cwd=project)
    assert "no errors" in run(keelson, "check", f"stacks/Pulumi.{topology}.yaml", cwd=project).stdout
    script = "import pulumi_keelson.parts.stack as found; print(found.__file__)"
    imported = run(project / ".venv/bin/python", "-c", script, cwd=project).stdout
    assert imported.startswith(str(keelson.parents[1]))
    assert "start" in run(keelson.with_name("keelson-sandbox"), "--help", cwd=project).stdout


def test_the_wheel_holds_every_file_of_both_packages_and_no_other(repository, wheel):
    expected = {
        f"{package}/{file.relative_to(repository[0] / folder)}": file.read_bytes()
        for package, folder in (("pulumi_keelson", "components"), ("keelson_sandbox", "sandbox"))
        for file in (repository[0] / folder).rglob("*")
        if file.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped.keys() == expected.keys()
    assert [name for name in expected if shipped[name] != expected[name]] == []
    for topology in TOPOLOGIES:
        name = f"Pulumi.{topology}.yaml"
        assert shipped[f"pulumi_keelson/data/{name}"] == (ROOT / "stacks" / name).read_bytes()


def declared(wheel, extra):
    """The names of the distributions that the wheel asks for, with that extra."""
    [found] = metadata.distributions(path=[str(wheel)])
    wanted = map(Requirement, found.requires)
    return {
        canonicalize_name(one.name)
        for one in wanted
        if not one.marker or one.marker.evaluate({"extra": extra})
    }


def imported_packages(folder):
    nodes = [node for file in folder.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    names |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def test_the_emulator_comes_only_with_the_extra(wheel):
    emulators = {canonicalize_name(Requirement(line).name) for line in emulator.requirements()}
    assert "moto" in emulators
    assert declared(wheel, "sandbox") - declared(wheel, "") == emulators


def test_whatever_is_imported_is_declared(wheel):
    owners = metadata.packages_distributions()
    for folder, extra, brought_along in (
        ("components", "", {"pulumi_keelson", "pydantic_core"}),
        ("sandbox", "sandbox", {"google", "urllib3"}),  # by Pulumi and requests
    ):
        wanted = declared(wheel, extra)
        imported = imported_packages(ROOT / folder) - brought_along
        assert {name for name in imported if wanted.isdisjoint(map(canonicalize_name, owners[name]))} == set()


def test_help_status_and_stop_work_without_the_emulator(tmp_path, monkeypatch):
    monkeypatch.setenv("KEELSON_SANDBOX_CACHE", str(tmp_path))
    monkeypatch.setenv("KEELSON_SANDBOX_STATE", str(tmp_path / "state"))
    absent = dict.fromkeys(["cheroot", "dns", "moto", "msgpack", "rattler", "werkzeug", "xmltodict"])
    script = f"import sys; sys.modules.update({absent}); from keelson_sandbox.launcher import main; main()"
    for command, words in (("--help", "Usage:"), ("status", "is not running"), ("stop", "Not running")):
        done = subprocess.run([sys.executable, "-c", script, command], capture_output=True, text=True)
        assert words in done.stdout + done.stderr
    assert not (tmp_path / "python").exists()


def test_from_the_wheel(wheel, tmp_path):
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    keelson = install(tmp_path / "env", wheel)
    assert_project_works(keelson, tmp_path, "ha", f"keelson @ {wheel.as_uri()}#sha256={digest}")


def test_from_a_git_url(repository, tmp_path):
    folder, commit = repository
    keelson = install(tmp_path / "env", f"git+{folder.as_uri()}")
    assert_project_works(keelson, tmp_path, "dev", f"git+{folder.as_uri()}@{commit}")


def test_an_install_by_name_must_be_told_its_source(wheel, tmp_path):
    keelson = install(tmp_path / "env", "--find-links", wheel.parent, "keelson")
    refused = run(keelson, "init", "shop", cwd=tmp_path, check=False)
    assert (refused.returncode, "--source" in refused.stderr) == (1, True)
    assert not (tmp_path / "shop").exists()
    run(keelson, "init", "shop", "--source", wheel.as_uri(), cwd=tmp_path)
    assert f"keelson @ {wheel.as_uri()}\n" in (tmp_path / "shop/requirements.txt").read_text()
