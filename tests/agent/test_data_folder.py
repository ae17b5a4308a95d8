"""A machine may lose power between any two changes to its volume, and the data must survive."""

import shutil
from contextlib import suppress
from itertools import count, product
from pathlib import Path

import pytest

from pulumi_keelson.agent.etcd.data_folder import DataFolder


class PowerCut(BaseException):
    pass


def fill(folder, content):
    (folder / "member").mkdir(parents=True, exist_ok=True)
    (folder / "member/wal").write_text(content)


def cut_short(work, after):
    """Runs `work`, and ends it after that many changes to the volume."""
    changes = count()

    def fused(change):
        def run(*arguments, **options):
            if next(changes) == after:
                raise PowerCut
            return change(*arguments, **options)

        return run

    with pytest.MonkeyPatch.context() as patch, suppress(PowerCut):
        for owner, name in [(Path, "rename"), (Path, "replace"), (Path, "unlink"), (shutil, "rmtree")]:
            patch.setattr(owner, name, fused(getattr(owner, name)))
        work()


@pytest.mark.parametrize("was_blank", [False, True])
def test_a_restore_cut_short_anywhere_can_be_undone_even_if_that_is_cut_short(tmp_path, was_blank):
    for first, second in product(range(7), repeat=2):
        volume = tmp_path / f"{first}-{second}"
        data = DataFolder(volume)
        fill(data.path, "from long ago")
        data.begin("1")
        if not was_blank:
            fill(data.path, "live")
        fill(data.draft, "backup")
        cut_short(lambda data=data: data.begin("2", from_draft=True), first)
        cut_short(lambda data=data: data.undo(("2",)), second)
        data.undo(("2",))
        found = (data.generation, (data.path / "member/wal").read_text()) if data.has_data else None
        assert found == (None if was_blank else ("1", "live")), (first, second)
        assert "2" not in (data.generation, data.set_aside_for)
