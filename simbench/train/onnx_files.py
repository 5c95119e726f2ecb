"""Torch models to ONNX files, and their weights back again."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes
from torch import nn

from simbench.api.errors import InputError

_HALF = ".half"


def export(model: nn.Module, path: Path, channels: int, multiples: tuple[int, int]) -> Path:
    """Export for any image whose rows and columns are `multiples` of these.

    Batch norms stay unfolded, so that training can go on from the file, and kernels are stored
    as float16. ONNX Runtime undoes both when it loads the file.
    """
    rows, columns = torch.export.Dim("rows", max=512), torch.export.Dim("columns", max=512)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval().to(memory_format=torch.contiguous_format),  # type: ignore[call-overload]
            (torch.zeros(1, channels, 4 * multiples[0], 3 * multiples[1]),),
            input_names=["grey"],
            output_names=["scores"],
            dynamic_shapes=[{2: multiples[0] * rows, 3: multiples[1] * columns}],
            optimize=False,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The exporter computes a zero bias at run time, which stops ONNX Runtime from folding.
    stored = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type.startswith("Conv") and node.input[-1] not in stored:
            del node.input[2:]
    remove_unused_nodes(proto)
    graph = proto.graph  # replaced by that call
    del graph.value_info[:]
    parts: list[Any] = [proto, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]  # stack traces, which hold this machine's paths
    for tensor in graph.initializer:
        if len(tensor.dims) == 4:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, name + _HALF))
            graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
    onnx.save(proto, path)
    return path


def load_weights(model: nn.Module, path: Path) -> None:
    """Take every weight that the file holds. The model may have more layers than the file."""
    try:
        tensors = onnx.load(path).graph.initializer
    except Exception as error:
        raise InputError(f"{path}: not an ONNX file: {error}") from None
    stored = {each.name.removesuffix(_HALF): numpy_helper.to_array(each) for each in tensors}
    own = model.state_dict()
    kernels = [name for name, value in stored.items() if value.ndim == 4]
    if not kernels or any(
        name not in own or own[name].shape != stored[name].shape for name in kernels
    ):
        raise InputError(f"{path}: holds another kind or size of network.")
    model.load_state_dict({k: torch.tensor(v) for k, v in stored.items() if k in own}, strict=False)
