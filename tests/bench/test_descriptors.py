import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.core.data import Data
from vkiln.bench.ops.conv import batch
from vkiln.bench.ops.conv.batch import Spec, expand, read_batch
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, DescriptorError, SpatialAxis, parse
from vkiln.bench.ops.conv.named_sets import SETS
from vkiln.bench.ops.conv.spec import Scales, ZeroPoints
from vkiln.bench.ops.conv.specs import spec_case

SMALL = "ic8ih10oc8kh3"


@pytest.mark.parametrize(
    ("text", "output", "leading", "trailing"),
    [
        ("ic3ih224oc64kh7sh2ph3", 112, 3, 2),
        ("ic3ih224oc64oh112kh7sh2", 112, 2, 3),
        ("ic64ih56oc256oh28kh1sh2", 28, 0, -1),
        ("ic8ih10oc8kh3dh1", 6, 0, 0),
        ("ic1ih2oc1kh3sh2", 1, 0, 1),  # Division truncates toward zero.
    ],
)
def test_output_and_padding_are_deduced(text, output, leading, trailing):
    problem = parse(text)
    assert (problem.h.output, problem.h.leading, problem.h.trailing) == (output, leading, trailing)
    assert problem.w == problem.h


def test_keys_come_in_any_order_and_case_with_a_name():
    problem = parse('KH5_oc64_mb32ph2IC64ih56_n"block1*3"')
    assert (str(problem), problem.name) == ("mb32ic64ih56oc64kh5ph2", "block1*3")
    assert problem.flops == 2 * 32 * 64 * 64 * 56 * 56 * 25


def test_width_alone_is_one_dimensional():
    assert parse("ic2iw9oc4kw3sw2").output_shape == (2, 4, 1, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ic8ih10kh3", "lacks oc"),
        ("ic8oc8", "lacks ih and kh"),
        (SMALL + "iw5", "lacks kw"),
        ("ic8oc8id4kd3", "3-D"),
        (SMALL + "id1kd1", "both a height and a width"),
        (SMALL + 'n"a",' + SMALL, "follows the name"),
        (SMALL + "na," + SMALL, "follows the name"),
        (SMALL + "na" + SMALL, "follows the name"),
        (SMALL + 'n"a"sh2', "'sh2' follows the name"),
        (SMALL + "zz1", "'zz' is not one of the keys"),
        (SMALL + "sh0", "sh must be from 1"),
        (SMALL + "g3", "3 groups"),
        (SMALL + "ic4", "twice"),
        (SMALL + "dh9", "spans 21"),
        (SMALL + "mb" + "9" * 30, "mb must be"),
        (SMALL + "mb" + "9" * 5000, "longer than"),
        (SMALL + "ph", "expected a key and a number"),
    ],
)
def test_a_bad_descriptor_names_its_cause(text, cause):
    with pytest.raises(DescriptorError, match=cause):
        parse(text)


sizes = st.integers(1, 20)
axes = st.builds(SpatialAxis, sizes, sizes, sizes, sizes, st.integers(-3, 5), st.integers(0, 3))
problems = st.builds(
    lambda g, mb, i, o, h, w: ConvDescriptor(mb, g * i, g * o, h, w, g), *[sizes] * 4, axes, axes
)


@given(axes)
def test_padding_gives_the_output_size(axis):
    assert (axis.input + sum(axis.padding) - axis.extent) // axis.stride + 1 == axis.output


@given(
    st.builds(
        Spec,
        problems | st.lists(sizes, min_size=1, max_size=6).map(tuple),
        st.sampled_from(["f32", "bf16", "u8"]),
        st.sampled_from(["f32", "s8"]),
        st.sampled_from(["nchw", "nhwc"]),
        st.sampled_from(["", "sum:2+add:f16:per_oc"]),
        st.sampled_from([None, "f32", "s32"]),
        st.sampled_from([None, "glsl"]),
        st.sampled_from([None, "8x16,k=2"]),
    )
)
def test_a_spec_reads_back_from_its_arguments(spec):
    assert expand(spec.arguments()) == [spec]


@given(
    st.builds(
        Scales, st.floats(0.001, 100), st.floats(0.001, 100) | st.just("per_oc"), st.floats(1e-8, 1e20)
    ),
    st.builds(ZeroPoints, st.integers(0, 255), st.integers(-128, 127)),
)
def test_a_quantised_spec_reads_back_with_its_name(scales, zero_points):
    spec = Spec(parse(SMALL + 'n"net:a*2"'), "u8", "s8", scales=scales, zero_points=zero_points)
    assert [(each, each.name) for each in expand(spec.arguments())] == [(spec, "net:a*2")]


pieces = [*'icohwkspdgmbnx0123-_=,:+."', "src", "common", "per_oc", "f16", "add", "sum", "axb", "1e999"]
texts = st.lists(st.sampled_from(pieces), max_size=8).map("".join)
options = st.builds("{}={}".format, st.sampled_from(batch.FLAGS), texts)


@given(st.lists(texts | options | st.just(SMALL), max_size=4))
def test_any_words_give_specs_or_a_named_error(words):
    with contextlib.suppress(DescriptorError):
        found = read_batch([*words, SMALL])
        assert list(found.specs()) or found.skipped


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("--bia-dt=f16 --dir=FWD_I", "--bia-dt=f16"),
        ("--dir=FWD_I --bia-dt=f32", ""),
        ("--dir=FWD_D", "--bia-dt=undef"),
        ("--dir=FWD_B --bia-dt=f16", ""),
        ("--stag=any --dtag=acdb --wtag=gOIhw16i16o", "--stag=nhwc"),
        ("--stag=nwc --dtag=axb", "--stag=nhwc"),
        ("--cfg=u8s8f32", "--dt=u8:f32"),
        ("--mode=P --alg=AUTO --skip-impl=ref,x64:gemm --attr-fpmath=tf32 --strides=:: -v1", ""),
        ("--skip-impl=matrix", "--impl=opencl,glsl"),
        ("--global-impl=glsl --match=absent --reset --impl=ref", "--impl=glsl"),
        ("--attr-scales=src0:host_scalar:2+wei:1", "--attr-scales=src:common:2+wei:per_oc"),
        ("--attr-scales=dst:common:1.001:bf16", ""),
        ("--attr-post-ops=linear", "--attr-post-ops=linear:0"),
    ],
)
def test_options_mean_what_they_do_in_benchdnn(written, meant):
    assert expand([*written.split(), SMALL]) == expand([*meant.split(), SMALL])


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--dir=BWD_WB", "backward"),
        ("--dt=f8_e4m3", "f8_e4m3"),
        ("--dt=u8:u8:s32", "u8 weights"),
        ("--stag=aBx16b", "aBx16b"),
        ("--dtag=nChw8c", "nChw8c"),
        ("--stag=abx --dtag=axb", "different layouts"),
        ("--alg=wino", "Winograd"),
        ("--strides=800x1x80x8::", "strides"),
        ("--impl=brg", "oneDNN's implementation brg"),
        ("--attr-scales=dst:per_oc", "dst:per_oc"),
        ("--dt=s8 --attr-zero-points=wei:common:1:s8", "wei:common"),
        ("--dt=u8 --attr-zero-points=src:common:-2", "outside its tensor's type"),
        ("--attr-zero-points=src:common:1", "floating-point"),
        ("--attr-post-ops=relu+dw:k3s1p1", "dw"),
        ("--attr-post-ops=add:f8_e5m2", "f8_e5m2"),
        ("--attr-rounding-mode=dst:stochastic", "stochastic"),
        ("ic8oc8id4kd3 --match=absent", "3-D"),
        ("ic8oc8id1kd3pd1 --match=absent", "3-D"),
        ("ic1oc1iw4294967311kw3 --match=absent", "2^31"),
    ],
)
def test_what_is_valid_but_lacking_is_counted(words, reason):
    found = read_batch([*words.split(), SMALL, "--reset", SMALL])
    assert list(found.specs()) == expand([SMALL])
    ((given, count),) = found.skipped.items()
    assert (reason in given, count) == (True, 1)


@pytest.mark.parametrize(
    ("problem", "mask", "flat", "shape"),
    [
        ("ic2oc4iw9kw3", "4", "ic2oc4ih1kh1iw9kw3", (1, 1, 1, 7)),
        ("ic2oc4iw9kw3ph0sh1", "per_dim_2", "ic2oc4ih1kh1iw9kw3", (1, 1, 1, 7)),
        ("ic2oc4id1kd1ih5kh1iw9kw3", "10", "ic2oc4ih5kh1iw9kw3", (1, 4, 5, 1)),
    ],
)
def test_a_mask_counts_the_axes_of_the_problem_as_written(problem, mask, flat, shape):
    (spec,) = expand([f"--attr-post-ops=add:f32:{mask}", problem])
    assert spec.problem == parse(flat)
    assert spec_case(spec).contents(Data())["operand0"].shape == shape


def test_match_sees_the_descriptor_as_benchdnn_prints_it():
    problems = ["ic8ih10oc8kh31ph15", 'kh3ic8ih10oc8iw10kw3n"a"', "ic8oc8id4kd1"]
    for pattern in ".*kh3[^0-9].*", '^mb4ic8ih10oc8oh8kh3ph0n"a"$':
        found = read_batch(["--mb=4", f"--match={pattern}", *problems])
        assert ([spec.name for spec in found.specs()], found.skipped) == (["a"], {})


@pytest.mark.parametrize(
    "text",
    [
        f"--dt=f16, \\\n  f32 {SMALL}",
        f"--dt=f16,\\\n# why\n  f32 \\\n --mb=2 \\\n {SMALL} \\",
        "--dt=f16 \\\r\n ,f32 ic8ih10 \\\n oc8kh3",
    ],
)
def test_a_backslash_continues_a_word(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert expand([f"--batch={tmp_path}/file"]) == expand(["--dt=f16,f32", SMALL])


def test_lists_are_not_multiplied_out_for_each_problem(tmp_path):
    chains = ",".join(f"relu:{n}" for n in range(250))
    problems = " ".join(f"ic{n + 1}ih1oc1kh1" for n in range(1000))
    (tmp_path / "file").write_text(f"--dir=FWD_B,BWD_D --dt=f32,f16 --attr-post-ops={chains} {problems}")
    found = read_batch([f"--batch={tmp_path}/file"])
    assert sum(len(line.variants) for line in found.lines) == found.skipped.total() == 500_000
    assert len({id(line.variants) for line in found.lines}) == 1


def test_options_stick_multiply_and_reset():
    words = ["--dt=f16,u8:s8:f32", "--attr-post-ops=,relu", SMALL, "--mb=5", SMALL, "--reset", SMALL]
    kinds = [("f16", "f16", ""), ("f16", "f16", "relu"), ("u8", "f32", ""), ("u8", "f32", "relu")]
    assert [(s.problem.mb, s.dtype, s.out_dtype, s.post_ops) for s in expand(words)] == [
        *((mb, *kind) for mb in (2, 5) for kind in kinds),
        (2, "f32", "f32", ""),
    ]


def test_options_may_all_come_last_but_none_is_ignored():
    assert expand([SMALL, "--dt", "f16"]) == expand(["--dt=f16", SMALL])
    with pytest.raises(DescriptorError, match="No problem follows --stag=axb"):
        expand(["--dt=f16", SMALL, "--stag=axb"])


CLEAN = (
    f'# shapes\n--conv --dt=f16 --stag=axb\n\n{SMALL}n"a #1" # one\n--attr-post-ops=sum+\\\n  relu\n{SMALL}\n'
)


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), CLEAN.upper(), CLEAN.strip()]
)
def test_a_batch_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets/inner").write_bytes(text.encode())
    (tmp_path / "sets/outer").write_text("--batch=inner")
    specs = expand([f"--batch={tmp_path}/sets/outer"])
    assert specs == expand(["--dt=f16", "--stag=nhwc", SMALL, "--attr-post-ops=sum+relu", SMALL])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n--dt=f17 x", "file:2: --dt: 'f17' is not one of its values. Did you mean 'f16'"),
        (b"--dir=BWD_X", "'BWD_X' is not one of"),
        (b"--stag=nhcw", "'nhcw' is not one of"),
        (b"--dtag=aBx16", "'aBx16' is not one of"),
        (b"--wtag=oihv", "'oihv' is not one of"),
        (b"--dt=f64:f65:f64", "'f65' is not one of"),
        (b"--alg=dirct", "Did you mean 'direct'"),
        (b"--impl=glls", "Did you mean 'glsl'"),
        (b"--skip-impl=matrx", "Did you mean 'matrix'"),
        (b"--match=(", "--match: missing"),
        (b"--match=absent 1x1x1x1", "--match leaves no problem"),
        (b"--attr-scales=src:per_oc+wie:per_oc", "Did you mean 'wei'"),
        (b"--attr-scales=src:common", "needs a number"),
        (b"--attr-zero-points=src:common:1.5", "whole number"),
        (b"--attr-post-ops=dw:k3s1p1+rellu", "Did you mean 'relu'"),
        (b"--dir=BWD_D ic8oc8ih3", "lacks kh"),
        (b"1x1x1x1 --dt=f16", "No problem follows --dt=f16 in .*file"),
        (b"--mb=2 1x1x1x1\n--dt=f16\n", "No problem follows --dt=f16 in .*file"),
        (b"--attr-postops=relu", "Did you mean '--attr-post-ops'"),
        (b"--batch=file", "includes itself"),
        (b"--batch=absent", "Cannot read batch file .*absent"),
        (SMALL.encode("utf-16"), "UTF-8"),
        (b"# nothing", "names no problem"),
        (b" " * batch.MAX_BYTES + b"x", "limit of 33,554,432 bytes"),
        (b"--mb=1" + b",1" * 999 + b" --dt=f32" + b",f32" * 999 + b" 1x1x1x1", "more than 100,000"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_batch_file_names_its_cause(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(DescriptorError, match=cause):
        expand([f"--batch={tmp_path}/file"])


def test_files_that_multiply_each_other_are_refused(tmp_path):
    for level in range(10):
        (tmp_path / f"{level}").write_text(f"--batch={level + 1} " * 10)
    (tmp_path / "10").touch()
    with pytest.raises(DescriptorError, match="10,000 times"):
        expand([f"--batch={tmp_path}/0"])


@pytest.mark.parametrize("name", SETS)
def test_a_set_stands_for_its_descriptors_as_results_spell_them(name):
    assert [spec.sizes for spec in expand([f"SET:{name}"])] == SETS[name]


def test_an_unknown_set_is_named():
    with pytest.raises(DescriptorError, match="Did you mean 'deep'"):
        expand(["set:dep"])
