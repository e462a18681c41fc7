"""From TensorFlow's operators to ONNX's. The modules that do the work are imported only for a TensorFlow graph."""

from importlib import import_module

from fir.formats.tensorflow import is_tensorflow
from fir.ir import Graph
from fir.rewriting import Rule, graph_pass, passes_in, rewrite
from rewrites import branches

# The modules of this package whose rules make up `lower_tensorflow`, in order of priority.
LOWERINGS: tuple[str, ...] = (
    "images",
    "elementwise",
    "shapes",
    "indexing",
    "selections",
    "reductions",
    "convolutions",
    "arrays",
    "ragged",
)


@graph_pass(phase="front", when=lambda graph: is_tensorflow(graph) and graph.is_cyclic, after=["remove_dead_code"])
def recover_frames(graph: Graph) -> Graph:
    """Each cycle of a TensorFlow 1 while loop becomes a Loop, with its back edges as state."""
    from rewrites.tensorflow.frames import without_frames

    return without_frames(graph)


@graph_pass(phase="front", when=is_tensorflow, after=["recover_frames"])
def recover_conditionals(graph: Graph) -> Graph:
    """What lies between Switches and a Merge becomes the branches of an If."""
    from rewrites.tensorflow.conditionals import without_switches

    return without_switches(graph)


# The passes before this one need the control edges, to tell what lies in a frame or a branch.
@graph_pass(phase="front", when=is_tensorflow, after=["recover_conditionals"])
def drop_control_edges(graph: Graph) -> Graph:
    """Control edges go, and with them each Assert and NoOp and whatever only they needed."""
    from rewrites.tensorflow.preparing import without_control_edges

    return without_control_edges(graph)


@graph_pass(phase="front", when=is_tensorflow, after=["drop_control_edges"])
def inline_tensorflow_calls(graph: Graph) -> Graph:
    """Each call of a TensorFlow function becomes the function's nodes."""
    from rewrites.tensorflow.preparing import inline_call

    return inline_call(graph)


@graph_pass(phase="front", when=is_tensorflow, after=["inline_tensorflow_calls"])
def lower_functional_control_flow(graph: Graph) -> Graph:
    """TensorFlow 2's While, If and Case become Loop and If."""
    return rewrite(graph, _rules_in("functional"))


@graph_pass(phase="front", when=is_tensorflow, after=["lower_functional_control_flow"])
def lower_tensorflow(graph: Graph) -> Graph:
    """Each TensorFlow operator becomes the ONNX operators that compute the same."""
    return rewrite(graph, lowering_rules())


@graph_pass(phase="front", when=is_tensorflow, after=["lower_tensorflow"])
def leave_tensorflow(graph: Graph) -> Graph:
    """The graph is now an ONNX graph, or else one error lists all that could not be lowered."""
    from rewrites.tensorflow.leaving import without_domain

    return without_domain(graph, lowering_rules())


def lowering_rules() -> list[Rule]:
    """All rules of `lower_tensorflow`."""
    # A branch that is never taken, such as that for training, may hold operators that cannot be converted.
    return [*_rules_in(*LOWERINGS), branches.take_known_branch]


def _rules_in(*names: str) -> list[Rule]:
    modules = (import_module(f"{__name__}.{name}") for name in names)
    return [each for each in passes_in(*modules) if isinstance(each, Rule)]
