import sys

from textmi.cli import main

sys.exit(main())
