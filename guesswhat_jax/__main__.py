from guesswhat_jax.commands.main import main

raise SystemExit(main())
