from tfmatrix.cli.main import main

raise SystemExit(main())
