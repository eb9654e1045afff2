import sys

from layerparity.cli import main

sys.exit(main())
