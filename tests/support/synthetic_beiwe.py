"""Writes one participant's surveys in the layout of Beiwe's server, as the iOS or the Android app records them."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tests.support.helpers import open_study

ANSWERS_HEADER = "question id,question type,question text,question answer options,answer"
TIMINGS_HEADER = "timestamp,UTC time,question id,survey id,question type,question text,question answer options,answer"
ANDROID_TYPES = {
    "slider": "Slider Question",
    "radio_button": "Radio Button Question",
    "checkbox": "Checkbox Question",
    "free_response": "Open Response Question",
}
SECOND = pd.Timedelta("1s")


@dataclass(frozen=True)
class Question:
    id: str
    type: str
    text: str
    options: tuple[str, ...] = ()


SLIDER = Question("a17", "slider", "How strained?")
RADIO = Question("b23", "radio_button", "How strained?", tuple("12345"))


@dataclass
class Phone:
    """`writes_indices` is for the Android versions that save a radio answer as its index in survey_answers."""

    directory: Path
    platform: str
    writes_indices: bool = False

    def submit(self, time, answers, streams=("answers", "timings"), survey="daily", answered_before=8 * SECOND):
        time = pd.Timestamp(time)
        if "answers" in streams:
            self.write_answers(time, answers, survey)
        if "timings" in streams:
            self.log(time - answered_before - SECOND, "opened", survey=survey)
            for question, value in answers.items():
                self.log(time - answered_before, "changed", question, value, survey)
            self.log(time + 0.4 * SECOND, "submitted", survey=survey)

    def write_answers(self, time, answers, survey="daily"):
        lines = [ANSWERS_HEADER]
        for question, value in answers.items():
            is_index = self.writes_indices and question.type == "radio_button"
            cells = self._format_cells(question, question.options.index(str(value)) if is_index else value)
            lines.append(",".join([question.id, *cells]))
        self._get_path("answers", survey, pd.Timestamp(time)).write_text("\n".join(lines), "utf-8")

    def log(self, time, event, question=None, value="", survey="daily"):
        time, is_ios = pd.Timestamp(time), self.platform == "ios"
        if question:
            cells = [question.id, survey, *self._format_cells(question, value), *([event] if is_ios else [])]
        elif not is_ios:
            cells = [
                "User hit submit" if event == "submitted" else "Survey first rendered and displayed to user",
                survey,
            ]
        elif event == "opened":
            return
        else:
            cells = ["", survey, "", "", "", "", event]
        path = self._get_path("timings", survey, time.floor("h"))
        earlier = path.read_text("utf-8") if path.exists() else TIMINGS_HEADER + ",event" * is_ios
        line = ",".join([str(time.value // 10**6), f"{time:%Y-%m-%dT%H:%M:%S.%f}"[:-3], *cells])
        path.write_text(f"{earlier}\n{line}", "utf-8")

    def _format_cells(self, question, value):
        def format_list(items):
            return f"[{(';' if self.platform == 'ios' else ', ').join(items)}]"

        fixed = {"slider": "min = 1; max = 5", "free_response": "Text-field input type = SINGLE_LINE_TEXT"}
        cells = [
            question.type if self.platform == "ios" else ANDROID_TYPES[question.type],
            question.text,
            fixed.get(question.type) or format_list(question.options),
            format_list(value) if isinstance(value, list) else str(value),
        ]
        return [cell.replace(",", ";") for cell in cells]

    def _get_path(self, stream, survey, time):
        path = self.directory / f"survey_{stream}" / survey / f"{time:%Y-%m-%d %H_%M_%S}+00_00.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def open_beiwe_study(directory, question="How strained?", columns="", keys=""):
    description = f"timezone: Asia/Tokyo\nformat: beiwe\ncolumns: {{stress: '{question}', {columns}}}\n{keys}"
    (directory / "study.yaml").write_text(description, "utf-8")
    return open_study("data=study", f"data.path={directory}")


def list_responses(study):
    """Return the UTC time and the level of each response, in the order of participant and time."""
    times = pd.to_datetime(study.reports["time"], unit="ms").astype("datetime64[s]").astype(str)
    return list(zip(times, study.reports["level"], strict=True))
