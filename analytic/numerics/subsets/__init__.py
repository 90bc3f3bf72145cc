"""The g-prior's evidence for every subset of terms, and averages over them."""
