"""Install Lava and Lava-DL into this Python: `python -m spikemot_adapters.install_lava`.

They pin Python 3.10, numpy 1 and torch 2.3 but run on newer ones, so no pip extra can name them. Their pins are
skipped here, and nothing that is already installed changes its version.
"""

import subprocess
import sys

NEEDED = ("asteval", "networkx", "ninja", "setuptools")
"""What they import beyond this project's own dependencies."""

LAVA = ("lava-nc==0.10.0", "lava-dl==0.6.0")


def main() -> int:
    """Returns pip's exit status."""
    install = (sys.executable, "-m", "pip", "install", *sys.argv[1:])
    return subprocess.call([*install, *NEEDED]) or subprocess.call(
        [*install, "--no-deps", "--ignore-requires-python", *LAVA]
    )


if __name__ == "__main__":
    sys.exit(main())
