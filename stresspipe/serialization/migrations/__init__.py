"""Every rule for the saved models and output directories of formats 1 to 3.

- `models`: upgrades a saved model's parameters and fitted state when it is loaded.
- `compatibility`: the file layout of such a model, and how it reads new data.
- `runs`: upgrades an output directory's config.yaml and JSON files when they are read.
- `renames`: the class paths and field names that changed in format 4.
"""
