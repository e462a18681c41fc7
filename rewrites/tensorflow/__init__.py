"""From TensorFlow's operators to ONNX's. The modules that do the work are imported only for a TensorFlow graph."""

from importlib import import_module

from fir.formats.tensorflow import is_tensorflow
from fir.ir import Graph
from fir.rewriting import Rule, graph_pass, passes_in, rewrite

# The modules of this package whose rules make up `lower_tensorflow`, in order of priority.
LOWERINGS: tuple[str, ...] = (
    "images",
    "elementwise",
    "shapes",
    "indexing",
    "selections",
    "reductions",
    "convolutions",
)


# Passes that need the control edges, to tell what lies in a frame or a branch, go before this one.
@graph_pass(phase="front", when=is_tensorflow, after=["remove_dead_code"])
def drop_control_edges(graph: Graph) -> Graph:
    """Control edges go, and with them each Assert and NoOp and whatever only they needed."""
    from rewrites.tensorflow.structure import without_control_edges

    return without_control_edges(graph)


@graph_pass(phase="front", when=is_tensorflow, after=["drop_control_edges"])
def inline_tensorflow_calls(graph: Graph) -> Graph:
    """Each call of a TensorFlow function becomes the function's nodes."""
    from rewrites.tensorflow.structure import inline_call

    return inline_call(graph)


@graph_pass(phase="front", when=is_tensorflow, after=["inline_tensorflow_calls"])
def lower_tensorflow(graph: Graph) -> Graph:
    """Each TensorFlow operator becomes the ONNX operators that compute the same."""
    return rewrite(graph, lowering_rules())


@graph_pass(phase="front", when=is_tensorflow, after=["lower_tensorflow"])
def leave_tensorflow(graph: Graph) -> Graph:
    """The graph is now an ONNX graph, or else one error lists all that could not be lowered."""
    from rewrites.tensorflow.structure import without_domain

    return without_domain(graph, lowering_rules())


def lowering_rules() -> list[Rule]:
    """All rules of `lower_tensorflow`."""
    modules = (import_module(f"{__name__}.{name}") for name in LOWERINGS)
    return [each for each in passes_in(*modules) if isinstance(each, Rule)]
