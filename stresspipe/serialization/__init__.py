"""Saved models, and the migration of earlier formats.

- `model_file`: `SavedModel`, and its encoding as model.json and model.npz.
- `registry`: the classes that can be saved, by tag.
- `provenance`: the description of the training data, against which new data is checked.
- `categories`: pseudonymisation of category values.
- `migrations`: every rule for the models and output directories of formats 1 to 3.
"""
