"""Cases of attention and its steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import hoikernels as hk
from hoikernels import reference
from hoikernels.checks.case import Arguments, Case, Function, randn
from hoikernels.checks.graph import graph_shapes


def dot_case(kind: str, heads: int | None) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, receivers, senders, _ = graph_shapes(kind, batch, width, device)
        return [randn(*receivers, width), randn(*senders, width)], {"graph": graph, "heads": heads}

    return Case(f"edge_dot-{kind}-{heads}", "edge_dot", make)


def softmax_case(kind: str, *heads: int) -> Case:
    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, _, _, edges = graph_shapes(kind, batch, width, device)
        return [randn(*edges, *heads)], {"graph": graph}

    return Case(f"edge_softmax-{kind}-{len(heads)}", "edge_softmax", make)


def attend_case(kind: str, score: str, heads: int, *names: str, weights: bool = False) -> Case:
    """`names` are the optional tensors to give. With `weights`, the result is the weights."""

    def make(batch: int, width: int, device: torch.device) -> Arguments:
        graph, receivers, senders, edges = graph_shapes(kind, batch, width, device)
        keys, values = (
            heads * (1 if score == "gat" else width // 2 + 4),
            heads * 4 * (width // 12) or heads,
        )
        # Sixteenths put no sum within rounding of the LeakyReLU's corner, and none on it.
        query, key, edge_keys = (
            (16 * randn(*shape, keys)).round() / 16 for shape in (receivers, senders, edges)
        )
        optional = {
            "coefficients": randn(keys) / width**0.5,
            "edge_keys": edge_keys,
            "edge_values": randn(*edges, values),
            "bias": randn(*edges, heads),
        }
        tensors = [query + 1 / 32, key, *([] if weights else [randn(*senders, values)])]
        options = {"graph": graph, "heads": heads, "score": score}
        return [*tensors, *(optional[name] for name in names)], options

    def positional(attend: Callable[..., Any]) -> Function:
        def result(query: Tensor, key: Tensor, value: Tensor, *rest: Tensor, **options: Any) -> Any:
            return attend(query, key, value, **dict(zip(names, rest, strict=True)), **options)

        def its_weights(query: Tensor, key: Tensor, *rest: Tensor, **options: Any) -> Any:
            return result(query, key, key, *rest, return_weights=True, **options)[1]

        return its_weights if weights else result

    name = "-".join(["attend", kind, score, *names, *["weights"] * weights])
    op = (positional(hk.attend), positional(reference.attend)) if names or weights else "attend"
    return Case(name, op, make)


CASES = [
    dot_case("dense", None),
    dot_case("indexed", 2),
    softmax_case("dense", 2),
    softmax_case("indexed"),
    attend_case("indexed", "dot", 5, "edge_keys", "edge_values", "bias"),
    attend_case("dense", "gatv2", 2, "coefficients", "edge_keys"),
    attend_case("grids", "dot", 2, "bias"),
    attend_case("bipartite", "gat", 4),
    attend_case("bipartite", "gatv2", 3, "coefficients", weights=True),
    attend_case("hub", "dot", 2).at("narrow", (1, 16)),
]
