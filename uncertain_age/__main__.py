import sys

from uncertain_age.cli.main import main

sys.exit(main())
