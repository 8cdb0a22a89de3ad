"""The subcommands of `ubn-spots`, one module each."""
