"""The analytic twin of each template, under the same file name."""
