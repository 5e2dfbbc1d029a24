from estimator_harness import main

raise SystemExit(main())
