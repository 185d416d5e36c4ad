"""``python -m bayes_sysid`` is the ``bayes-sysid`` command."""

import sys

from bayes_sysid.cli import main

if __name__ == "__main__":
    sys.exit(main())
