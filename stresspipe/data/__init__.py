"""Loading of a study: from its specification and tables to a `Study`.

Start at `study.Study`, which is what the later steps receive. `collection` combines several studies.

Specification
    `spec` validates the `data` config and study.yaml, `sources` has the options of each set of files, and `scale` is
    the response scale. `spec_template` drafts a study.yaml from a directory.
Loading
    `loader` finds each source's tables, and `rows` filters and types their rows. From there, EMA responses pass through
    `response_rows` and `responses`, sensors through `sensor_rows` and `sensor_tables`, and surveys through `survey`.
Time
    `calendar` has the participants' local days, and `availability` the time from which a sensor row may be used.
Checks
    `participant_ids` compares the ids of the sources, `quality` computes sensor coverage and data-quality warnings, and
    `overlap` detects participants who are in two studies.
"""
