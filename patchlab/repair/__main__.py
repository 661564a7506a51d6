"""Starts `patchlab-repair`, or says what it lacks."""

import sys


def main() -> None:
    try:
        from patchlab.repair.cli.main import run
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error.name} is missing. Install Patchlab with its extra: pip install '.[repair]'")
    sys.exit(run())


if __name__ == "__main__":
    main()
