"""Detect and forecast self-reported stress from mobile sensing, wearable and EMA data.

Examples
--------
>>> import stresspipe
>>> study = stresspipe.Study.from_frames(reports, scale=range(1, 6), timezone="Europe/Oslo")  # doctest: +SKIP
>>> stresspipe.run("experiment=best", "target=level", study=study).metrics["skill"]  # doctest: +SKIP
"""

from stresspipe.errors import NotApplicable, UserError
lazy from stresspipe.api import Result, features, load, read_decisions, read_study, run
lazy from stresspipe.data.study import Study

__all__ = ["NotApplicable", "Result", "Study", "UserError", "features", "load", "read_decisions", "read_study", "run"]
