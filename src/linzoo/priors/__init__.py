"""The contract that every pair keeps, and the zoo's own pairs."""
