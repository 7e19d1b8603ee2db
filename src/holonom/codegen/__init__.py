"""From symbols and kernels to machine code, through the disk cache. No physics."""
