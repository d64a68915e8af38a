"""Support for the exports of specific survey apps and devices.

A format is a YAML preset in `apps/` or `exports/`, which `presets` expands to keys of study.yaml. A format that YAML
cannot describe also has a `Reader`, in the module named after its vendor.
"""
