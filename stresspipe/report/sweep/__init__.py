"""The report of a sweep, and of `action=compare`, whose directory has the same layout.

- `jobs` reads the numbered subdirectories, `comparisons` tests pairs of them, and `ranking` finds the best.
- `results` is table.csv, and `tables` has its layouts for the page and for LaTeX.
- `summary` and `methods` are the text. `breakdowns` and `figures` set the jobs side by side.
- `lead_curves` groups the jobs that differ in lead time, and `lead_time` has their sections.
- `page` puts the sections in order.
"""
