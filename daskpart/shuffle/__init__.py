"""The one bucketed shuffle: group rows by key, carry them between tasks, and sort them within a budget."""
