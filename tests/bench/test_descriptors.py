import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.ops.conv import batch
from vkiln.bench.ops.conv.batch import Spec, expand
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, DescriptorError, SpatialAxis, parse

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
        (SMALL + "id4kd3", "3-D"),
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
        problems | st.tuples(sizes, sizes, sizes, sizes),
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


@given(st.lists(st.text('icohwkspdgmbnx0123-_=,:"') | st.sampled_from(["--dt=", "--mb=", "--reset", SMALL])))
def test_any_words_give_specs_or_a_named_error(words):
    with contextlib.suppress(DescriptorError):
        assert len(expand(words)) >= words.count(SMALL)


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
        (b"\n--dt=f17 x", "file:2: --dt: 'f17' is not supported. Did you mean 'f16'"),
        (b"--dir=BWD_D", "'BWD_D' is not supported"),
        (b"--dt=f32:s8:f32", "f32 takes f32 weights"),
        (b"--attr-postops=relu", "Did you mean '--attr-post-ops'"),
        (b"--batch=file", "includes itself"),
        (b"--batch=absent", "Cannot read batch file .*absent"),
        (SMALL.encode("utf-16"), "UTF-8"),
        (b"# nothing", "names no problem"),
        (b" " * batch.MAX_BYTES + b"x", "limit of 4,194,304 bytes"),
        (b"--mb=1" + b",1" * 999 + b" --dt=f32" + b",f32" * 999 + b" 1x1x1x1", "more than 100,000"),
    ],
    ids=range(10),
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
