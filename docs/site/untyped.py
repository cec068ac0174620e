"""Leaves types out of the reference, since most are private aliases that the text spells out."""

import griffe


class Untyped(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        func.returns = None
        for parameter in func.parameters:
            parameter.annotation = None
