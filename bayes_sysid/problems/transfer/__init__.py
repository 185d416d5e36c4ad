"""FIR and the polynomial models."""
