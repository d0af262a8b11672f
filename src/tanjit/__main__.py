import sys

from tanjit.cli import main

sys.exit(main())
