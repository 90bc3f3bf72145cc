"""From a summary and a prior to the standard form that every solver takes."""
