"""A project in a git repository, and as much of GitHub's API as Keelson calls, on loopback."""

import json
import os
import subprocess
import sys
import threading

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from tests.review.support import stack


class Repository:
    def __init__(self, folder):
        self.folder = folder

    def git(self, *arguments):
        return subprocess.check_output(["git", *map(str, arguments)], cwd=self.folder, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def propose(self, files):
        """Leaves pull request 7's trial merge where GitHub does, and returns the branch's commit."""
        self.git("checkout", "--quiet", "--detach", "main")
        head = self.commit(files)
        self.git("checkout", "--quiet", "--detach", "main")
        self.git("merge", "--quiet", "--no-ff", "--no-edit", head)
        self.git("update-ref", "refs/pull/7/merge", "HEAD")
        return head


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "GITHUB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_NAME", "test")
        monkeypatch.setenv(f"GIT_{who}_EMAIL", "test@example.com")
    found = Repository(tmp_path / "project")
    found.folder.mkdir()
    found.git("init", "--quiet", "--initial-branch=main")
    stacks = {f"stacks/Pulumi.{name}.yaml": stack() for name in ("dev", "prod")}
    found.commit({"Pulumi.yaml": "name: keelson\nstackConfigDir: stacks\n", "__main__.py": "", **stacks})
    monkeypatch.chdir(found.folder)
    return found


class FakeGitHub:
    def __init__(self):
        self.pulls, self.comments, self.rules, self.writes, self.failures = [], [], [], [], []

    def say(self, body, author):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": {"login": author}})
        return self.comments[-1]

    @Request.application
    def __call__(self, request):
        if request.headers.get("Authorization") != "Bearer token":
            return Response(status=401)
        if self.failures:
            return Response(status=self.failures.pop())
        if request.method != "GET":
            self.writes.append(request.method)
            if len(request.json["body"]) > 65_536:
                return Response(status=422)
        found = self._answer(request)
        if isinstance(found, list):
            size, page = request.args.get("per_page", 30, int), request.args.get("page", 1, int)
            found = found[size * (page - 1) : size * page]
        return Response(json.dumps(found), 404 if found is None else 200, mimetype="application/json")

    def _answer(self, request):
        match request.method, request.path.removeprefix("/repos/org/infra/").split("/"):
            case "GET", ["pulls"]:
                return [pull for pull in self.pulls if pull["head"]["label"] == request.args["head"]]
            case "GET", ["issues", "7", "comments"]:
                return self.comments
            case "POST", ["issues", "7", "comments"]:
                return self.say(request.json["body"], "github-actions[bot]")
            case "PATCH", ["issues", "comments", number]:
                self.comments[int(number) - 1]["body"] = request.json["body"]
                return self.comments[int(number) - 1]
            case "GET", ["environments", "keelson-preview"]:
                return {"protection_rules": self.rules}
        return None


@pytest.fixture
def github(project, monkeypatch):
    fake = FakeGitHub()
    server = make_server("127.0.0.1", 0, fake)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("GITHUB_REPOSITORY", "org/infra")
    monkeypatch.setenv("GITHUB_TOKEN", "token")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield fake
    server.shutdown()
    thread.join()


@pytest.fixture
def pulumi(tmp_path, monkeypatch):
    """Puts a `pulumi` on the path that prints this and ends so. Returns the file of its arguments."""

    def install(output="", status=0):
        (tmp_path / "pulumi").write_text(
            f"#!{sys.executable}\nimport sys\n"
            f"open({str(tmp_path / 'arguments')!r}, 'w').write(' '.join(sys.argv[1:]))\n"
            f"print({output!r})\nsys.exit({status})\n"
        )
        (tmp_path / "pulumi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        return tmp_path / "arguments"

    return install
