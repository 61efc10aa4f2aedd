"""`python -m handful`."""

from handful.command import main

raise SystemExit(main())
