"""How near a kernel comes to the ceilings that were measured in its run."""

from collections.abc import Sequence

from vkiln.bench.core.results import Result, select


def share_of_ceiling(result: Result, results: Sequence[Result]) -> tuple[float, str] | None:
    """The fraction of its roofline that `result` reaches, and the name of the ceiling that limits it.

    The fraction is the shortest time that the run's ceilings allow, divided by the measured time.
    """
    floors = {
        str(each.axes["kind"]): each.seconds
        * (result.flops / each.flops if each.flops else result.bytes / each.bytes)
        for each in select(results, "ceilings")
        if each.axes["kind"] in (result.ceiling, "copy")
    }
    if result.ceiling not in floors:
        return None
    binding = max(floors, key=floors.__getitem__)
    return floors[binding] / result.seconds, binding
