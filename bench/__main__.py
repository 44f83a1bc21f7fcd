import sys

from vkiln.cli import main

sys.exit(main(["bench", *sys.argv[1:]]))
