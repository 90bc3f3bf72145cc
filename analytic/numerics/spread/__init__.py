"""Independent errors whose log sd is linear in some columns: V = diag(exp(2 zᵀγ)/w)."""
