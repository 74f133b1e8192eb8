"""Windows from proposals, and batches of them with a fixed share of foreground."""
