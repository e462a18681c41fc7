import numpy as np
import onnx
import pytest

import fir
from fir.verify import RunError, compare, cutting
from fir.verify.flow import steering
from tests.support import parse


def chain(body, constants="", head="(float[N, 4] x) => (float[N, 4] y)"):
    return parse(f"g {head} {f'<{constants}>' if constants else ''} {{ {body} }}")


def weights(name, rows, columns):
    numbers = np.random.default_rng(rows).normal(size=rows * columns).round(2)
    return f"float[{rows}, {columns}] {name} = {{{', '.join(map(str, numbers))}}}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t = Add(x, zero) y = Div(one, t)", "y = Div(one, x)"),
        ("y = Mul(x, zero)", "s = Shape(x) y = ConstantOfShape(s)"),
        ("t = Mul(x, almost) y = Atanh(t)", "t = Identity(x) y = Atanh(t)"),
        ("t = Cast<to=10>(x) y = Cast<to=1>(t)", "y = Identity(x)"),
        ("t = Softmax(x) y = Log(t)", "y = LogSoftmax(x)"),
        ("y = Softmax<axis=0>(x)", "y = Softmax<axis=1>(x)"),
        ("a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b)", "a = RandomUniformLike(x) y = Sub(a, a)"),
        ("y = RandomNormalLike(x)", "y = RandomNormalLike<scale=1.1>(x)"),
    ],
)
def test_faults_are_found_without_feeds(before, after):
    constants = "float zero = {0}, float one = {1}, float almost = {0.999995}"
    assert compare(chain(before, constants), chain(after, constants)).mismatch.tensor == "y"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t = Mul(x, k) y = Mul(t, k)", "kk = Mul(k, k) y = Mul(x, kk)"),
        ("t = Add(x, big) y = Sub(t, big)", "y = Identity(x)"),
        ("t = Div(x, k) u = Mul(t, k) y = Floor(u)", "y = Floor(x)"),
        ("a = RandomNormalLike(x) y = Add(a, x)", "b = RandomNormalLike(x) y = Add(x, b)"),
        ("m = MatMul(x, w) r = Relu(m) s = Abs(r) y = Sqrt(s)", "m = MatMul(x, w) r = Relu(m) y = Sqrt(r)"),
    ],
)
def test_rounding_and_randomness_are_no_fault(before, after):
    constants = f"float k = {{0.3}}, float big = {{1000}}, {weights('w', 4, 4)}"
    assert compare(chain(before, constants), chain(after, constants))


def test_bits_can_be_demanded():
    a, b = (chain(body, "float k = {0.3}") for body in ("t = Mul(x, k) y = Div(t, k)", "y = Identity(x)"))
    assert compare(a, b) and not compare(a, b, demand="bits")


def chaotic(first="t0 = Mul(x, a) s0 = Mul(t0, b)", wrong_at=None):
    steps = (f"t{i} = Mul(s{i - 1}, {'b' if i == wrong_at else 'a'}) s{i} = Sin(t{i})" for i in range(1, 30))
    return chain(f"{first} {' '.join(steps)} y = Neg(s29)", "float a = {7.3}, float b = {7.31}")


def test_a_chaotic_model_is_judged_piece_by_piece():
    result = compare(chaotic(), chaotic("ab = Mul(a, b) s0 = Mul(x, ab)"))
    assert result and result.largest_gap > 0.5
    assert compare(chaotic(), chaotic("ab = Mul(a, b) s0 = Mul(x, ab)", wrong_at=20)).mismatch.tensor == "t20"


@pytest.mark.parametrize("opset", [9, 21, 22, 24])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_cancellation_is_told_from_a_fault_at_any_opset(opset, dtype):
    x, large = fir.parameter("x", dtype, ["n", 4]), 0.1 / float(np.finfo(dtype).eps)

    def model(result):
        return fir.build([x], {"y": result}, opset=opset)

    before = model(fir.op.Neg(fir.op.Abs(x) + large) + large)
    assert compare(before, model(fir.op.Neg(fir.op.Abs(x))), demand="finite")
    assert not compare(before, model(fir.op.Abs(x)), demand="finite")


def test_a_chaotic_output_still_counts_where_the_pieces_cannot_be_run(monkeypatch):
    monkeypatch.setattr(cutting, "LARGEST_PIECE", 0)
    graph = chaotic()
    graph, factor = graph.add_constant(np.float32(1000))
    assert compare(graph, graph.insert(graph.port("y"), "Mul", factor)[0]).mismatch.tensor == "y"


def test_a_size_that_hangs_on_rounding_leaves_the_verdict_to_the_pieces():
    def sized(graph):
        x = graph.port("x")
        graph, ratio = graph.add("Div", x, x)  # exactly 1, unless it is shaken
        graph, whole = graph.add("Floor", ratio)
        graph, keep = graph.add("Cast", whole, attrs={"to": 9})
        graph, flat = graph.add_constant([-1])
        graph, keep = graph.add("Reshape", keep, flat)
        return graph.insert(graph.port("y"), "Compress", keep)[0]

    before, after = sized(chaotic()), sized(chaotic("ab = Mul(a, b) s0 = Mul(x, ab)"))
    assert compare(before, after, [{"x": np.linspace(1, 2, 400, dtype=np.float32).reshape(100, 4)}])


def normalized(variance, prefix=""):
    text = """_e = Gather(table, ids) _h = MatMul(_e, w) _m = ReduceMean(_h, last) _d = Sub(_h, _m) _q = Mul(_d, _d)
        _v = ReduceMean(_q, last) _safe = Add(_v, eps) _root = Sqrt(VARIANCE) y = Div(_d, _root)"""
    constants = f"{weights('table', 50, 4)}, {weights('w', 4, 4)}, int64[1] last = {{-1}}, float eps = {{1e-12}}"
    body = text.replace("VARIANCE", variance).replace("_", prefix)
    return chain(body, constants, "(int64[N] ids) => (float[N, 4] y)")


def test_a_fault_that_no_input_shows_is_found_inside():
    found = compare(normalized("_safe"), normalized("_v")).mismatch
    assert found.tensor == "root" and "with zeros in 'h'" in found.reason
    assert not compare(found.before, found.after, [found.feed])


def test_weights_line_up_two_models_that_share_no_names(monkeypatch):
    monkeypatch.setattr(cutting, "LARGEST_PIECE", 10)

    def scaled(graph):
        graph, scale = graph.add_constant(np.float32([1, 2, 3, 4]))
        for step in (("Mul", scale), *[("Sin",)] * 12):
            graph, _ = graph.insert(graph.port("y"), *step)
        return graph

    assert compare(scaled(normalized("_safe")), scaled(normalized("_safe", "other")))
    assert "with zeros in 'h'" in str(compare(scaled(normalized("_safe")), scaled(normalized("_v", "other"))))


def test_an_empty_feed_that_only_the_runtime_accepts_is_not_held_against_a_model():
    head = "(float[A, 2] x, float[B, M] z) => (int64[1] y)"
    before = chain("c = Concat<axis=0>(x, z) y = Shape<start=1>(c)", head=head)
    feed = {"x": np.ones((3, 2), np.float32), "z": np.ones((0, 5), np.float32)}
    assert compare(before, chain("y = Shape<start=1>(z)", head=head), [feed])


def test_a_name_that_stands_for_another_value_is_no_fault():
    before = chain("t = Neg(x) u = Exp(t) v = Relu(u) y = Sin(v)")
    result = compare(before, chain("u = Neg(x) t = Exp(u) y = Sin(t)"))
    assert result and result.reused_names == ("u", "t")


def test_the_first_tensor_that_diverges_is_named():
    body = "a = Exp(x) b = {}(a) c = Neg(b) y = Abs(c)"
    assert compare(chain(body.format("Sin")), chain(body.format("Cos"))).mismatch.tensor == "b"


@pytest.mark.parametrize(
    ("head", "complaint"),
    [
        ("(float[N] x) => (float[N] y)", "lacks the input 'unused'"),
        ("(float unused, float[N] x) => (float[N] y)", "another order"),
        ("(float[3] x, float unused) => (float[N] y)", "is now float32[3]"),
        ("(float[N] x, float unused) => (float[N] y, float[N] x)", "extra output 'x'"),
    ],
)
def test_interfaces_are_compared(head, complaint):
    before = chain("y = Neg(x)", head="(float[N] x, float unused) => (float[N] y)")
    assert complaint in str(compare(before, chain("y = Neg(x)", head=head)).mismatch)


def test_sizes_that_depend_on_each_other_are_found():
    graph = parse("""g (float[B, new] x, float[B, total] mask, float[B, past] cache) => (float[B, total] y) {
        all = Concat<axis=1>(cache, x) both = Concat<axis=0>(all, mask) y = Neg(both) }""")
    sizes = compare(graph, graph).sizes
    assert all(each["total"] == each["past"] + each["new"] for each in sizes if all(each.values()))
    assert {0, 1} < {each["past"] for each in sizes}


def test_a_size_of_one_or_zero_is_tried():
    head = "(float[N] x, float[M] z) => (int64[1] y)"
    assert not compare(
        chain("s = Add(x, z) y = Shape(s)", head=head), chain("a = Shape(x) b = Shape(z) y = Max(a, b)", head=head)
    )


def test_a_computed_size_of_zero_that_copies_another_is_outside_the_promise():
    head, axes = "(float[3, N] x, float[M] z) => (float[?, ?] y)", "int64[1] rest = {-1}"
    body = "m = Shape(z) to = Concat<axis=0>(m, rest) y = Reshape<allowzero={}>(x, to)"
    assert compare(chain(body.format(0), axes, head), chain(body.format(1), axes, head), [{
        "x": np.ones((3, 2), np.float32), "z": np.ones(0, np.float32)
    }])  # fmt: skip


def test_an_operator_that_would_end_the_process_gets_no_empty_feed():
    graph = chain("y = GRU<hidden_size=1>(x, w, w)", "float[1, 3, 1] w = {1, 2, 3}", "(float[T, B, 1] x) => (y)")
    assert all(all(sizes.values()) for sizes in compare(graph, graph).sizes)


def test_a_number_that_bounds_a_while_loop_is_known_to_need_moderate_values():
    graph = parse("""g (int64 limit, float x) => (float y) <bool go = {1}, int64 zero = {0}, int64 one = {1}> {
        n, y = Loop("", go, zero, x) <body = b (int64 i, bool c, int64 k, float s) => (bool d, int64 next, float t) {
            next = Add(k, one) d = Less(next, limit) t = Sin(s) }> }""")
    assert [graph.port(name).node in steering(graph) for name in ("limit", "x")] == [True, False]


def test_defaults_are_both_used_and_overridden():
    head = "(float[N] x, float gain) => (float[N] y)"
    before = chain("y = Mul(x, gain)", "float gain = {2}", head)
    assert not compare(before, chain("y = Add(x, x)", "float gain = {2}", head))
    assert not compare(before, chain("y = Mul(x, gain)", "float gain = {3}", head))


def test_strings_sequences_and_optionals():
    text = """g (string[N] s, seq(float[N]) items, optional(float[N]) maybe)
        => (string[N] t, seq(float[N]) rest, bool has)
        <int64 at = {%d}> { t = Identity(s) rest = SequenceErase(items, at) has = OptionalHasElement(maybe) }"""
    assert compare(parse(text % 0), parse(text % 0))
    assert compare(parse(text % 0), parse(text % 1)).mismatch.tensor == "rest"


def test_if_no_input_runs_that_is_an_error_until_a_feed_is_given():
    picky = chain("t = Sub(key, secret) y = Gather(w, t)", "int64 secret = {987654}, float[1] w = {1}",
                  "(int64 key) => (float y)")  # fmt: skip
    with pytest.raises(RunError, match="no input ran"):
        compare(picky, picky)
    assert compare(picky, picky, [{"key": np.array(987654)}]).feeds == 1
    with pytest.raises(fir.UsageError, match="does not run on feed 1"):
        compare(picky, picky, [{"key": np.array(5)}])
    with pytest.raises(fir.UsageError, match="the nearest are 'key'"):
        compare(picky, picky, [{"keys": np.array(5)}])


def test_a_feed_is_read_in_its_own_byte_order_and_a_mismatch_is_saved(tmp_path):
    feed = {"x": np.full((1, 4), 0.1, ">f4")}
    mismatch = compare(chain("y = Sin(x)"), chain("y = Cos(x)"), [feed]).mismatch
    assert "0.0998" in mismatch.reason
    mismatch.save(f"{tmp_path}/saved")
    assert not compare(*(tmp_path / f"saved/{name}.onnx" for name in ("before", "after")), tmp_path.glob("*/feed.npz"))


def test_wrong_arguments_are_named():
    graph = chain("y = Neg(x)")
    with pytest.raises(fir.UsageError, match="the nearest are 'bits'"):
        compare(graph, graph, demand="bit")
    with pytest.raises(fir.UsageError, match="as a list"):
        compare(graph, graph, {"x": np.ones((1, 4), np.float32)})


def test_a_second_model_that_does_not_load_differs():
    before = chain("y = Neg(x)")
    after = fir.to_onnx(before)
    after.graph.node[0].domain = "unheard.of"
    after.opset_import.append(onnx.helper.make_opsetid("unheard.of", 1))
    assert "the second model fails" in str(compare(before, after))
    with pytest.raises(RunError, match="cannot load the first model"):
        compare(after, before)
