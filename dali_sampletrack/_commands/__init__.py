"""The subcommands of `sampletrack`."""
