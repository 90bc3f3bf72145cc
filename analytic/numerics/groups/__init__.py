"""Group effects, integrated out exactly once their variances are given."""
