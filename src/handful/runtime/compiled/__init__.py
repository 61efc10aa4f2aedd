"""How handful's inner loops become machine code: two decorators, and SIMD lanes for numba."""
