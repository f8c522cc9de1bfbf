"""`python -m spikemot_snn`, which is how `torchrun` starts the command."""

import sys

from spikemot_snn.cli import main

if __name__ == "__main__":
    sys.exit(main())
