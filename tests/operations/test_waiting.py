"""Every wait ends, and says what it waited for."""

import pytest

from pulumi_keelson.operations.errors import OperationFailed
from pulumi_keelson.operations.waiting import Pending, wait_until


def test_each_change_is_said_once_and_details_are_not_fetched():
    booting, joining = (Pending(state, pytest.fail) for state in ("booting", "joining"))
    answers, said = iter([{"a": booting}, {"a": booting}, {"a": joining}, {}]), []
    wait_until("a", answers.__next__, 10, said.append)
    assert said == ["a: booting", "a: joining", "a: done"]


def test_past_the_deadline_it_tells_of_the_first_few():
    pending = {f"m{index}": Pending("failing", lambda: ["why\nand how"]) for index in range(10)}
    with pytest.raises(OperationFailed) as failure:
        wait_until("the machines", lambda: pending, 30, print)
    lines = str(failure.value).splitlines()
    assert lines[:4] == ["Waited 31 s for the machines.", "m0: failing", "    why", "    and how"]
    assert lines[-1] == "... and 2 more"


def test_what_is_hopeless_ends_the_wait_at_once():
    pending = {"a": Pending("booting"), "b": Pending("no such version", is_permanent=True)}
    with pytest.raises(OperationFailed, match=r"^Waited 0 s for both\.\nb: no such version$"):
        wait_until("both", lambda: pending, 900, print)


def test_many_subjects_take_one_line_for_each_change():
    def booting(left):
        return {f"m{index}": Pending("starting" if index % 4 else "joining") for index in range(left)}

    answers, said = iter([booting(1000), booting(1000), booting(400), {}]), []
    wait_until("the machines", answers.__next__, 10, said.append)
    assert said == [
        "Waiting for the machines: 1000 left: starting (750), joining (250)",
        "Waiting for the machines: 400 left: starting (300), joining (100)",
        "Waiting for the machines: done",
    ]
