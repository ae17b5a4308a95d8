"""Removes each rule of safety in turn. The search of histories must then find a broken promise."""

import inspect
import re
from dataclasses import replace
from importlib import import_module
from types import CodeType

import pytest

from tests.faults import exploration
from tests.faults.exploration import Exploration, Violation
from tests.faults.faults import OF_CALLS
from tests.faults.guards import GUARDS
from tests.faults.operations import OPERATIONS


def source_without(guard):
    """Return the guard's module, and its source with the rule removed."""
    module = import_module(f"pulumi_keelson.{guard.module}")
    pattern = r"\s+".join(map(re.escape, guard.rule.split()))
    source, found = re.subn(pattern, lambda _: guard.without, inspect.getsource(module))
    assert found == 1, f"{guard.module} has {found} of {guard.rule!r}"
    return module, compile(source, module.__file__, "exec")


def functions_in(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and "<" not in constant.co_qualname:
            yield constant
            yield from functions_in(constant)


def remove(guard, monkeypatch):
    """Give the module's functions their edited code, so that what has imported them runs it too."""
    module, compiled = source_without(guard)
    for code in functions_in(compiled):
        found = module
        for name in code.co_qualname.split("."):
            found = vars(found)[name]
        function = inspect.unwrap(getattr(found, "fget", found))
        if inspect.isfunction(function) and function.__module__ == module.__name__:
            monkeypatch.setattr(function, "__code__", code)


def chosen(faults, guard):
    ends = tuple(filter(None, [*guard.faults.split(","), *guard.given]))
    return {name: fault for name, fault in faults.items() if name.endswith(ends)}


def test_every_listed_rule_is_in_the_code():
    for guard in GUARDS.values():
        source_without(guard)
        assert guard.operation in OPERATIONS


@pytest.mark.long
@pytest.mark.simulation
@pytest.mark.parametrize("name", GUARDS)
def test_the_simulation_fails_without(clock, monkeypatch, name, record_property):
    guard, operation = GUARDS[name], OPERATIONS[GUARDS[name].operation]
    monkeypatch.setattr(exploration, "OF_CALLS", chosen(OF_CALLS, guard))
    operation = replace(operation, faults=chosen(operation.faults, guard))
    Exploration(clock, operation, guard.given).histories(
        guard.most_faults
    )  # so that only the removal can be the cause
    search = Exploration(clock, operation, guard.given)
    remove(guard, monkeypatch)
    with pytest.raises(Violation) as found:
        search.histories(guard.most_faults)
    print(found.value)
    record_property("removed guards caught", 1)
