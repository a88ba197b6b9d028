"""`map`: the value and partials at many points."""

from __future__ import annotations

import numpy as np

from revdiff.chain.nodes import outputs_of
from revdiff.chain.structure import arranged
from revdiff.engine.arguments import as_value
from revdiff.interpret.run import on_arrays


class Mapper:
    def __init__(self, request, names, native):
        self.request, self.names = request, names

    def __call__(self, args, out):
        request = self.request("value_and_grad", [()] * len(args))
        args = np.broadcast_arrays(*[as_value(x, n) for x, n in zip(args, self.names)])
        with on_arrays() as m:
            rows = outputs_of(request.chain(True), m, args)
        return arranged(request.structure, [np.broadcast_to(row, args[0].shape).copy() for row in rows])
