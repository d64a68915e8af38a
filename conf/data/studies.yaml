# Multi-study analysis: `path` is a parent of study directories, or a list of them. Each needs a study.yaml.
name: studies
path: null
# Keys that apply to every study, as in data.each.day_ends_at=04:00.
each: {}
