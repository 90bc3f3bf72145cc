"""From a formula's text to its terms and factors. Nothing here sees any data."""
