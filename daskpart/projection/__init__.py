"""Dry runs: what a job would take, worked out from counts and the budget by the stages' own arithmetic."""
