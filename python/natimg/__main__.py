import sys

from natimg._cli.main import main

sys.exit(main())
