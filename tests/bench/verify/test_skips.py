from vkiln.bench.ops.postops.cases import cases
from vkiln.bench.verify import coverage, report
from vkiln.bench.verify.case_runner import Outcome
from vkiln.bench.verify.sweep import Entry


def test_variants_of_a_kernel_share_their_reason():
    results = [
        report.CaseResult("k", f"case {n}", Outcome("skipped", f"k N={n} dtype=f16 needs shaderInt16."), "")
        for n in (1, 2)
    ]
    assert list(report.summary(results)) == ["2 skipped: k needs shaderInt16.", "  case 1", "  case 2"]


def test_a_variant_that_its_twin_replaced_is_skipped_and_any_other_fails(dev, library):
    case = next(case for case in cases(library) if case.name == "postops_glsl dtype=f32 STAGES=8")
    done = [(Entry("postops", case), Outcome(shaders={"postops_glsl_words dtype=f32 STAGES=32"}))]
    built = [library.get("postops_glsl", dtype="f32", STAGES=stages) for stages in (8, 16)]
    assert [outcome.status for _, outcome in coverage.unreached(built, done, dev)] == ["skipped", "failed"]
