import sys

from vkiln.bench.cli import main

sys.exit(main(sys.argv[1:]))
