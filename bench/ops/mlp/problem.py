"""A network and a batch, and the case that predicts or takes one training step with them."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import vkiln
from vkiln.bench.core.case import Arrays, Case, Config
from vkiln.bench.core.data import Data
from vkiln.kernels.mlp.reference import Reference
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.library import Library
from vkiln.runtime.work import Steps


class MlpProblem(NamedTuple):
    sizes: list[int]
    activations: list[str]
    batch: int
    loss: str | None = None  # None only predicts
    dtype: str = "f32"
    impl: str | None = None

    def host(self, dev: Any, library: Library | None, **options: Any) -> "vkiln.MLP":
        options = {"impl": self.impl, "dtype": self.dtype} | options
        return vkiln.MLP(dev, self.sizes, self.activations, self.loss or "mse", library=library, **options)


def mlp_case(name: str, problem: MlpProblem, in_f16: bool, lr: float, shown: int) -> Case:
    """`in_f16` says that the kernel rounds its operands. A step is checked by the first `shown` outputs."""
    sizes, activations, batch, loss = problem[:4]
    dtype, layers = DTYPES[problem.dtype], range(len(activations))
    rows, whole = min(shown, batch) if loss else batch, set(activations) <= {"relu", "identity"}

    def inputs(data: Data) -> Arrays:
        arrays = {"x": data.array((batch, sizes[0]), dtype, terms=4 * sizes[0])}
        for i, (width, outputs) in enumerate(pairwise(sizes)):
            arrays[f"weight{i}"] = data.array((outputs, width), scale=width**-0.5, terms=4 * width)
            arrays[f"bias{i}"] = data.array(outputs, scale=0.5)
        return arrays | ({"target": data.rng.random((batch, sizes[-1])).astype(dtype) / 4} if loss else {})

    def parameters(arrays: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        return [arrays[f"weight{i}"] for i in layers], [arrays[f"bias{i}"] for i in layers]

    def bind(
        dev: Any, library: Library | None, config: Config | None = None, /, *, x: Any, y: Any, **arrays: Any
    ) -> Any:
        net = problem.host(dev, library, **config or {})
        net.weights, net.biases = parameters(arrays)
        step = [net.bind_train(x, arrays["target"], lr, lr / 2, arrays["loss"])] if loss else []
        return Steps([*step, net.bind_predict(x[:rows], y)])

    def reference(x: Any, **arrays: Any) -> Any:
        net = Reference(*parameters(arrays), activations, loss or "mse", np.float16 if in_f16 else np.float32)
        if not loss:
            return net.outputs(x)[-1]
        before, gradients = net.train(x, arrays["target"])
        net.weights = [w - lr * g for w, g in zip(net.weights, gradients.weights, strict=True)]
        net.biases = [b - lr / 2 * g for b, g in zip(net.biases, gradients.biases, strict=True)]
        return {"y": net.outputs(x[:rows])[-1], "loss": [before]}

    return Case(
        name=name,
        inputs=inputs,
        outputs={"y": ((rows, sizes[-1]), dtype), **({"loss": (1, np.float32)} if loss else {})},
        bind=bind,
        reference=reference,
        tolerance=5e-3 if in_f16 else None,  # a few f16 roundings, through every layer
        data=("exact", "random") if whole else ("random",),
        stateful=bool(loss),
    )
