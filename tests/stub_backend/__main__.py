from tfmatrix.backends.table import BACKENDS
from tfmatrix.cli.main import main

from stub_backend import STUB

BACKENDS[STUB.name] = STUB
raise SystemExit(main())
