// Compiles the library exports into dist/lib.
