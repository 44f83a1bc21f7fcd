"""Writes results as one self-contained HTML page, and as a Markdown summary for a pull request."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from vkiln.bench.core import results
from vkiln.bench.gate.arguments import add_strict, add_threshold
from vkiln.bench.gate.comparison import compare, require_one_device
from vkiln.bench.report import drawing, output
from vkiln.bench.report.charts import CHARTS
from vkiln.bench.report.content import Report
from vkiln.bench.report.markdown import markdown
from vkiln.bench.report.output import ReportError
from vkiln.bench.report.page import page
from vkiln.runtime.errors import ArgumentError


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("python -m bench report", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="pyperf results, all of one device")
    add("-o", "--output", type=Path, metavar="PAGE.html",
        help="or a folder; PAGE.md goes beside it (default: report.html beside the first FILE)")  # fmt: skip
    add("--baseline", type=Path, action="append", default=[], metavar="FILE",
        help="show the change from these results; may be repeated")  # fmt: skip
    add_threshold(parser)
    add_strict(parser)
    add("--picture", type=Path, metavar="FILE", help="also save charts side by side, as .svg or .png")
    add("--chart", choices=CHARTS, action="append", default=[],
        help="for the picture; may be repeated (default: the first two that have results)")  # fmt: skip
    return parser


def main(argv: Sequence[str]) -> int:
    options = make_parser().parse_intermixed_args(argv)
    if options.chart and not options.picture:
        raise ArgumentError("--chart chooses for --picture, which is not given.")
    report = _load(options)
    path = options.output or options.files[0].parent
    if path.is_dir() or not path.suffix:
        path /= "report.html"
    elif path.suffix.lower() == ".md":
        path = path.with_suffix(".html")
    try:
        texts = {path: page(report), path.with_suffix(".md"): markdown(report)}
        picture = {options.picture: _picture(report, options)} if options.picture else {}
    except (LookupError, ValueError, TypeError, ArithmeticError) as error:
        raise ReportError(f"The results' metadata is damaged, and cannot be reported: {error!r}") from error
    files = {path: text.encode(errors="replace") for path, text in texts.items()} | picture
    output.write(files)
    print("\n".join(f"Wrote {path}" for path in files))
    return 0


def _load(options: Namespace) -> Report:
    """Label each file by its name alone, so that a published report reveals no local paths."""
    names = [path.name for path in options.files]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    runs = {name: results.load_run(path) for name, path in zip(names, options.files, strict=True)}
    report = Report(runs)
    require_one_device([each for run in runs.values() for each in run.results.values()])
    if baseline := [each for path in options.baseline for each in results.load_run(path)]:
        return Report(runs, compare(baseline, report.merged, options.threshold, options.strict))
    return report


def _picture(report: Report, options: Namespace) -> bytes:
    kind = options.picture.suffix.lower().removeprefix(".")
    if kind not in ("svg", "png"):
        raise ReportError(f"--picture takes a name that ends in .svg or .png, not {options.picture}.")
    charts = {name: chart for name, make in CHARTS.items() if (chart := make(report.results))}
    chosen = options.chart or list(charts)[:2]
    if not chosen or not set(chosen) <= set(charts):
        raise ReportError(f"The charts that these results allow are: {', '.join(charts) or 'none'}.")
    device = report.device or "an unnamed device"
    caption = f"vkiln on {device}{', a software device' if report.warning else ''}"
    return drawing.picture([charts[name] for name in chosen], caption, kind)
