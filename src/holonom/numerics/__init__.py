"""No physics: lowering to machine code, kernels, the disk cache and sparse factorisations."""
