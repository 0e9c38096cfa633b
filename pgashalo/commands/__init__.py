"""The subcommands of `pgashalo`."""
