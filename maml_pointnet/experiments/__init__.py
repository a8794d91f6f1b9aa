"""The sweep of every experiment, and the report on its runs."""
