"""The only code that knows Dask: stages, budgets and progress."""
