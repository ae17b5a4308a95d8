"""Keeps one comment for each stack on a pull request.

This code holds a token that can write, so it runs from the default branch. It treats all that comes from the
pull request as untrusted data: the stack files, and the preview that its workflow uploaded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .compare import compare
from .errors import ReviewError
from .github import GitHub
from .markdown import markdown
from .preview import Preview, read_preview
from .repository import STACK_NAME, Stack, affected, merge_of
from .text import code, codes

MOST_BYTES = 65_536  # GitHub counts characters, of which there are never more
_MARK = re.compile(rf"<!-- keelson stack: ({STACK_NAME.pattern}) -->\n")


@dataclass(frozen=True)
class Run:
    """A run of the preview workflow."""

    url: str
    repository: str  # the one that the branch is in, which may be a fork
    branch: str
    commit: str
    is_fork: bool
    previews: Path  # the folder that its artifacts were put in


def heading(stack: str) -> str:
    return f"## Stack {code(stack)}\n\n"


def _comment_header(stack: str) -> str:
    return f"<!-- keelson stack: {stack} -->\n{heading(stack)}"


def _preview(run: Run, stack: Stack) -> Preview | None:
    file = run.previews / f"{stack.key}.json"
    if run.is_fork or not file.exists():  # a fork has no credentials, so it could only have made one up
        return None
    try:
        return read_preview(file)
    except ReviewError as error:
        return Preview.failed(f"what the preview job left {error}")


def body(run: Run, stack: Stack, program_files: list[str]) -> str:
    preview, notes = _preview(run, stack), []
    if program_files:
        notes.append(
            f"The program may change too ({codes(program_files, 3)}). Settings are compared by the default "
            "branch's Keelson, so only Pulumi's preview shows what that does."
        )
    if preview:
        source = "and Pulumi's preview"
    elif run.is_fork:
        source = "alone: a fork gets no credentials for Pulumi's preview"
    else:
        source = "alone. Pulumi's preview is added if it is set up and approved"
    notes.append(f"For {code(run.commit[:12])} ([run]({run.url})), from the stack file {source}.")
    start, end = _comment_header(stack.name), "\n---\n\n" + "\n\n".join(notes) + "\n"
    room = MOST_BYTES - len((start + end).encode())
    return start + markdown(compare(stack.old, stack.new), preview, room) + end


def comment_on_run(github: GitHub, run: Run) -> Iterator[str]:
    """Add or update the comments on the run's pull requests, and yield a log line for each action."""
    numbers = github.open_pull_requests(run.repository, run.branch, run.commit)
    if not numbers:
        yield "No open pull request ends at this commit, so there is nothing to comment on."
    for number in numbers:
        if not (merge := merge_of(number, run.commit)):
            yield f"#{number} has moved on, and its next run will comment."
            continue
        found = affected(f"{merge}^1", merge)
        bodies = {stack.name: body(run, stack, found.program_files) for stack in found.stacks}
        yield from _publish(github, number, bodies)


def _publish(github: GitHub, number: int, bodies: dict[str, str]) -> Iterator[str]:
    posted = {
        mark[1]: (comment, text)
        for comment, text in github.own_comments(number).items()
        if (mark := _MARK.match(text))
    }
    for stack in bodies | posted:
        wanted = bodies.get(stack) or f"{_comment_header(stack)}This pull request no longer affects it.\n"
        if stack not in posted:
            github.add_comment(number, wanted)
            yield f"#{number}: commented on stack {stack}."
        elif posted[stack][1].strip() != wanted.strip():
            github.edit_comment(posted[stack][0], wanted)
            yield f"#{number}: updated the comment on stack {stack}."
