"""Leave-one-out prediction: by a shortcut where that can be trusted, and otherwise by a refit."""
