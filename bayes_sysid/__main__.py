"""``python -m bayes_sysid`` is the ``bayes-sysid`` command."""

from bayes_sysid.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
