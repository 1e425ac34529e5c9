"""Running what `torch.export` makes: one flat graph, in which no submodule's hook is called."""

from collections import defaultdict
from typing import Any

from torch import Tensor, fx, nn

_BATCH_SIZE = 64  # where the graph leaves a choice


def is_exported(module: nn.Module) -> bool:
    return "range_constraints" in vars(module)


def _input_shape(exported: Any) -> tuple[Any, ...]:
    """Lengths that may vary are symbols."""
    first_input = next(node for node in exported.graph.nodes if node.op == "placeholder")
    return tuple(first_input.meta["val"].shape)


def check_takes(exported: nn.Module, shape: tuple[int, ...]) -> None:
    own = _input_shape(exported)[1:]
    if len(own) != len(shape) or any(isinstance(a, int) and a != b for a, b in zip(own, shape)):
        raise ValueError(
            f"the module was exported for images of shape {own}, with the channels first, and "
            f"shape= makes them {shape}"
        )


def batch_size_of(exported: Any) -> int:
    """One that the graph accepts."""
    size = _input_shape(exported)[0]
    if isinstance(size, int):
        return size
    allowed = exported.range_constraints[size.node.expr]
    return int(max(allowed.lower, min(allowed.upper, _BATCH_SIZE)))


def check_not_training(exported: nn.Module) -> None:
    """The mode is fixed in the graph, and a run in training mode would change its statistics."""
    graphs: list[Any] = [part.graph for part in exported.modules() if hasattr(part, "graph")]
    for node in (node for graph in graphs for node in graph.nodes):
        schema = getattr(node.target, "_schema", None)
        given = dict(zip((each.name for each in schema.arguments), node.args)) if schema else {}
        if (given.get("train") and given.get("p")) or given.get("training"):
            raise ValueError(
                f"the module was exported in training mode, so its {node.name} cannot be turned "
                "off: call eval() before torch.export.export"
            )


def outputs_of_submodules(exported: fx.GraphModule) -> dict[str, list[list[fx.Node]]]:
    """By the name that it had, and for each of its calls, the nodes whose values left it."""
    calls: dict[tuple[str, str], list[fx.Node]] = defaultdict(list)
    for node in exported.graph.nodes:
        if node.op == "call_function":
            for call, (name, _) in node.meta.get("nn_module_stack", {}).items():
                calls[name, call].append(node)
    outputs = defaultdict(list)
    for (name, _), nodes in calls.items():
        inside = set(nodes)
        outputs[name].append([node for node in nodes if not inside.issuperset(node.users)])
    return dict(outputs)


class Watcher(fx.Interpreter):
    """Runs a graph, and keeps copies of the values of some nodes."""

    def __init__(self, exported: fx.GraphModule, watched: set[fx.Node]) -> None:
        super().__init__(exported)
        self.watched = watched
        self.values: dict[fx.Node, Any] = {}

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if n in self.watched:
            self.values[n] = value.clone() if isinstance(value, Tensor) else value
        return value
