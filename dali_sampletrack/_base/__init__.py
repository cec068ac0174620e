"""What every layer uses: the binding, argument checks, interrupts and output files."""
