"""The agent's archive, whose hash is in every machine's revision, changes with the code and nothing else."""

import ast
import re
import subprocess
import sys
import zipfile

import pytest

from pulumi_keelson.render.agent_archive import PACKAGE, SHIPPED, agent_archive, pack, read_sources
from pulumi_keelson.render.stripping import strip_source

SOURCES = read_sources(PACKAGE)

# What Pythons cut into tokens differently, and what only looks like a comment, a docstring or a blank line.
SAMPLE = '''\
#!/usr/bin/python3
"""The module.

More.
"""

# A comment.
LIMIT = 1  # naïve
"""An attribute's docstring."""
TEXT = """é

# kept \x20
"""  # dropped


class Empty(Exception):
    r"""Only this."""  # and this

    "And this."


def greet(name):
    # Before it.
    'The function.'
    f"{name()}"
    "".join(name)
    if name:
        return (
            f"#{name!r:>{LIMIT}} {{é}} {TEXT['#']}"  # one
            # two

            "# kept"
            f"""

{name}"""
        )
        # After it.
    return 1 + \\
        2
# The end.'''
STRIPPED = '''\
LIMIT = 1
TEXT = """é

# kept \x20
"""
class Empty(Exception):
    pass
def greet(name):
    f"{name()}"
    "".join(name)
    if name:
        return (
            f"#{name!r:>{LIMIT}} {{é}} {TEXT['#']}"
            "# kept"
            f"""

{name}"""
        )
    return 1 + \\
        2
'''


def test_only_comments_docstrings_and_blank_lines_are_removed():
    assert strip_source(SAMPLE) == STRIPPED == strip_source(STRIPPED)


def test_every_python_packs_the_same_bytes():
    """The hash is what 3.11, 3.12, 3.13 and 3.14 give. If it changes, every machine is replaced."""
    assert pack({"b/sample.py": SAMPLE, "a.py": ""}).sha256[:32] == "835b5beb5339c97a569615d74d6b278f"


def test_the_shipped_code_is_the_written_code():
    for name, source in SOURCES.items():
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                node.body = node.body[1:] or ([] if node is tree else [ast.Pass()])
        assert ast.dump(ast.parse(strip_source(source))) == ast.dump(tree), name


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r'^( *""")(?=\w)', r"\1Reworded,\n\nat length. "),
        (r"^( *)(def .*:)$(?!\n.*\"\"\")", r'\1\2\n\1    """A new docstring."""'),
        (r"  # .*", ""),
        (r"([:,])$", r"\1  # a new comment"),
        (r"^( *)return ", r"\n\1# A new comment.\n\n\1return "),
        (r"\n\n+", r"\n"),
    ],
    ids=["reworded", "new docstrings", "fewer comments", "comments after code", "comment lines", "no blanks"],
)
def test_a_change_of_prose_leaves_the_archive_as_it_is(pattern, replacement):
    edited = {name: re.sub(pattern, replacement, text, flags=re.M) for name, text in SOURCES.items()}
    assert edited != SOURCES
    assert pack(edited) == agent_archive()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("keelson_agent/protocol/layout.py", "6443", "6444"),
        ("keelson_agent/agent/main.py", "keelson: ", "keelson:  "),
        ("keelson_agent/agent/main.py", "    sequence.boot(", "        sequence.boot("),
        ("__main__.py", '"awscli"', '"awscli # "'),
    ],
)
def test_a_change_of_code_changes_the_archive(name, old, new):
    assert pack(SOURCES | {name: SOURCES[name].replace(old, new)}).sha256 != agent_archive().sha256


def test_the_archive_is_the_same_from_a_checkout_with_windows_line_ends_and_stray_files(tmp_path):
    for source in (file for pattern in SHIPPED for file in PACKAGE.glob(pattern)):
        copy = tmp_path / source.relative_to(PACKAGE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(source.read_text(), newline="\r\n")
        copy.with_suffix(".py.orig").write_text("x = 1")
    assert pack(read_sources(tmp_path)) == agent_archive()


def test_the_archive_runs_by_itself_and_a_logged_traceback_shows_file_function_and_line(tmp_path):
    archive = tmp_path / "agent.pyz"
    archive.write_bytes(agent_archive().content)
    script = (
        "import logging, sys; sys.modules['pulumi_keelson'] = None; sys.path.insert(0, sys.argv[1])\n"
        "from keelson_agent.protocol.settings import read_settings\n"
        "try: read_settings('not JSON')\n"
        "except ValueError: logging.exception('')"
    )
    done = subprocess.run([sys.executable, "-c", script, archive], capture_output=True, text=True, check=True)
    frame = (
        r'keelson_agent/protocol/settings.py", line \d+, in read_settings\n +values = json.loads\(text\)\n'
    )
    assert re.search(frame, done.stderr)
    assert "__main__.py" in zipfile.ZipFile(archive).namelist()
