"""TensorFlow 2 control flow: While, If and Case, whose bodies are functions of their operands."""

from collections.abc import Sequence

from fir.ir import DType, Graph, ModelError
from fir.ops import Value, call, op
from fir.rewriting import Match, P, many, others, rule, value
from rewrites.tensorflow.structured import either_branch, numbered_branch, while_loop

decider, operands, attrs = value("decider"), many("operands"), others("attrs")


def _called(m: Match, name: str, arguments: Sequence[Value], results: int | None = None) -> list[Value]:
    function, results = m[attrs].get(name), results or len(m.node.facts)
    if not isinstance(function, Graph) or (len(function.inputs), len(function.outputs)) != (len(arguments), results):
        raise ModelError(f"{m.node.describe()} is malformed: its function {name!r} does not suit it")
    return call(function, arguments)


@rule(P("tf::While", "tf::StatelessWhile")(operands, attrs).output(None))
def lower_while(m: Match) -> list[Value]:
    """While is a Loop that tests its condition before the first step and at the end of each."""
    return while_loop(
        m[operands],
        lambda state: op.Cast(_called(m, "cond", state, 1)[0], DType.BOOL),
        lambda state: _called(m, "body", state, len(state)),
        m.node.name,
    )


@rule(P("tf::If", "tf::StatelessIf")(decider, operands, attrs).output(None))
def lower_if(m: Match) -> list[Value]:
    """If is an If whose branches capture its operands."""
    if_true, if_false = (_called(m, name, m[operands]) for name in ("then_branch", "else_branch"))
    return list(either_branch(op.Cast(m[decider], DType.BOOL), if_true, if_false, m.node.name))


@rule(P("tf::Case", "tf::StatelessCase")(decider, operands, attrs).output(None))
def lower_case(m: Match) -> list[Value]:
    """Case is a chain of Ifs that ends in its last branch."""
    count = sum(name.startswith("branches") for name in m[attrs]) or 1
    branches = [_called(m, f"branches{number}", m[operands]) for number in range(count)]
    return list(numbered_branch(m[decider], branches, m.node.name))
