"""A program that runs commands, then prints their seconds and peak memory as a line of JSON.

Its standard input is JSON too, and maps folders to lists of commands. The folders are worked on side by side.
A child's peak memory is counted from its parent's size, so the large benchmark process must not start the
commands itself.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from vkiln.runtime.system import peak_memory_of_children


def succeeds(folder: str, commands: list[list[str]]) -> bool:
    return all(subprocess.call(command, cwd=folder) == 0 for command in commands)


if __name__ == "__main__":
    jobs = json.load(sys.stdin)
    start = time.perf_counter()
    with ThreadPoolExecutor(len(jobs)) as threads:
        passed = all(threads.map(succeeds, jobs, jobs.values()))
    print(json.dumps([time.perf_counter() - start, peak_memory_of_children()]))
    sys.exit(not passed)
