"""Seeded synthetic studies, written as files so that they go through the same reader as real data.

`demo` is the built-in study. `kemophone` and `tesserae` imitate the files of those datasets. All three subclass
`base.StudyGenerator`, and `python -m stresspipe.synthetic` runs them.
"""

# A data directory that contains a file of this name has all its results labelled as synthetic.
MARKER_FILE_NAME = "SYNTHETIC.txt"
