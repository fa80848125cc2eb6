from stub_backend import main

raise SystemExit(main())
