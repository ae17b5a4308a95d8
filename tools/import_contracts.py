"""Adds a type of contract to import-linter, whose own types have no way to allow the standard library."""

import sys
from typing import Any

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output


class OnlyImports(Contract):
    """`package` may import itself, the standard library and the packages in `allowed`, and nothing else."""

    package: Any = fields.StringField()
    allowed: Any = fields.ListField(subfield=fields.StringField(), required=False)

    def check(self, graph: ImportGraph, verbose: bool, **_: Any) -> ContractCheck:
        allowed = tuple(
            f"{name}." for name in (self.package, *(self.allowed or ()), *sys.stdlib_module_names)
        )
        forbidden = sorted(
            f"{module} -> {imported}"
            for module in {self.package, *graph.find_descendants(self.package)}
            for imported in graph.find_modules_directly_imported_by(module)
            if not f"{imported}.".startswith(allowed)
        )
        return ContractCheck(kept=not forbidden, metadata={"forbidden": forbidden})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for line in check.metadata["forbidden"]:
            output.print_error(line)
