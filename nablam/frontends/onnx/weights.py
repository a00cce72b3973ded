"""Which initializers are weights. A file also keeps literals, masks and running statistics in them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from nablam.frontends.onnx.graph import Array, Operator

_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
_STATISTICS = ("running_mean", "running_var", "moving_mean", "moving_variance")


def _metadata(proto: Any, key: str) -> str:
    return next((entry.value for entry in getattr(proto, "metadata_props", ()) if entry.key == key), "")


def weights_of(
    graph: Any, stored: Mapping[str, Array], operators: Mapping[str, Operator], constants: Collection[str]
) -> list[str]:
    """PyTorch's default exporter records which of them are parameters, or were computed from some."""
    parameters = re.findall(r"PARAMETER target='(.*)'", signature := _metadata(graph, _SIGNATURE))
    described = [own for own in [*graph.initializer, *graph.value_info] if _metadata(own, _FOLDED_FROM)]
    origins = {own.name: re.findall("'(.*?)'", _metadata(own, _FOLDED_FROM)) for own in described}
    # An exporter fuses a normalisation into the convolution before it, and names a new bias after the filters.
    own = {*parameters, *[f"{name}_bias" for name in parameters]}
    free = {value.name for value in graph.output}
    for node in graph.node:
        held = operators[node.op_type].held if node.op_type in operators else ()
        if node.op_type == "Pow" and node.input[1] in stored and stored[node.input[1]].shape == ():
            held = (1,)
        free |= {name for index, name in enumerate(node.input) if index not in held}

    def is_weight(name: str) -> bool:
        if stored[name].dtype.kind != "f" or name in constants:
            return False
        if signature:
            return name in own or not own.isdisjoint(origins.get(name, ()))
        return name in free and not name.endswith(_STATISTICS) and bool(np.isfinite(stored[name]).all())

    return [name for name in stored if is_weight(name)]
