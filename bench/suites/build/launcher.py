"""A program that runs commands, then prints their seconds, CPU seconds and peak memory as a line of JSON.

Its standard input is JSON too: lanes that run side by side, each a list of [folder, command].
A child's peak memory is counted from its parent's size, so the large benchmark process must not start the
commands itself.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from vkiln.runtime.system import peak_memory_of_children


def succeeds(lane: list[tuple[str, list[str]]]) -> bool:
    return all(subprocess.call(command, cwd=folder) == 0 for folder, command in lane)


if __name__ == "__main__":
    lanes = json.load(sys.stdin)
    start = time.perf_counter()
    with ThreadPoolExecutor(len(lanes)) as threads:
        passed = all(threads.map(succeeds, lanes))
    seconds, used = time.perf_counter() - start, os.times()
    print(json.dumps([seconds, used.children_user + used.children_system, peak_memory_of_children()]))
    sys.exit(not passed)
