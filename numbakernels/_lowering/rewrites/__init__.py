"""The rewrites, each of which turns an Operation into others. `rows.Rewrite` says how they are used."""
