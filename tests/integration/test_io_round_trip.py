"""Seeded property tests: rows saved in a random layout are read back, and each is counted as kept or dropped."""

import csv
import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from stresspipe.data.quality import compute_study_coverage
from stresspipe.utils.parallel import ExecutionContext
from tests.support.study_files import open_diary

TIMEZONES = ("Europe/Vienna", "America/Denver", "Asia/Kolkata", "Australia/Adelaide")
PARTICIPANTS = ("007", "zoë", "P 12")
TEXT_FORMATS = (
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S%z",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d-%b-%Y %H:%M:%S",
)
MISSING_TIMES = ("", "NA", "0000-00-00 00:00:00", "1970-01-01 00:00:00", "[not completed]")
SEEDS = range(80)


@dataclass
class RandomLayout:
    """Saves a table in a random layout, and provides the config keys that this layout requires."""

    rng: np.random.Generator
    timezone: str

    def choose_option(self, *options):
        return options[self.rng.integers(len(options))]

    def draw_times(self, count):
        """Draw distinct daytime timestamps, hours apart, with a day of the month over 12."""
        slots = self.rng.choice(12 * 16 * 3, count, replace=False)
        months, days, hours = slots // 48 + 1, slots // 3 % 16 + 13, slots % 3 * 5 + 7
        local_times = pd.to_datetime(pd.DataFrame({"year": 2025, "month": months, "day": days, "hour": hours}))
        return (local_times + pd.to_timedelta(self.rng.integers(1, 3600, count), "s")).dt.tz_localize(self.timezone)

    def format_times(self, times):
        """Return the time columns, the source's config keys for them, and its `columns` keys."""
        time_style = self.choose_option("text", "text", "epoch", "split", "utc")
        local_times, config, columns = times.dt.strftime("%Y-%m-%d %H:%M:%S"), {}, {}
        if time_style == "text":
            table = {"time": times.dt.strftime(self.choose_option(*TEXT_FORMATS))}
        elif time_style == "epoch":
            table = {
                "time": ((times - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(1, self.choose_option("s", "ms"))).astype(
                    "Int64"
                )
            }
        elif time_style == "split":
            table, columns = {"time": local_times.str[11:], "date": local_times.str[:10]}, {"date": "date"}
        else:
            utc = times.dt.tz_convert("UTC").dt.strftime("%Y-%m-%d %H:%M:%S")
            table = {"time": utc, "offset": times.dt.strftime(self.choose_option("%z", "UTC%z"))}
            config = {"timezone_column": "offset", "timezone": "UTC"}
        table = pd.DataFrame(table).astype(object)
        table.loc[times.isna(), "time"] = [self.choose_option(*MISSING_TIMES) for _ in range(times.isna().sum())]
        return table, config, columns

    def save_table(self, table, directory, stem):
        """Save the rows in a random order, file type and dialect. Return the file's name."""
        table = table.sample(frac=1, random_state=self.rng)[self.rng.permutation(table.columns)]
        suffix = self.choose_option(*["csv"] * 5, "xlsx", "xlsx", "json", "feather", "parquet", "csv.gz")
        path = directory / f"{stem}.{suffix}"
        if suffix == "json":
            path.write_text(json.dumps({"version": 1, "rows": json.loads(table.to_json(orient="records"))}))
        elif suffix in ("feather", "parquet"):
            typed = table.astype({"time": "str"}).infer_objects().reset_index(drop=True)
            getattr(typed, f"to_{suffix}")(path)
        elif suffix == "xlsx":
            pd.DataFrame(self._add_non_data_rows(table)).to_excel(path, header=False, index=False)
        elif suffix == "csv.gz":
            table.to_csv(path, index=self.choose_option(True, False), na_rep=self.choose_option("", "NA"))
        else:
            self._write_text(self._add_non_data_rows(table), path)
        return path.name

    def _add_non_data_rows(self, table):
        """Add a preamble, a row of labels and empty rows, and change the header's letter case."""
        header = [self.choose_option(str.lower, str.upper, str.title)(name) for name in table]
        preamble = [
            [f"Setting {index}", "on", *[None] * (len(header) - 2)] for index in range(self.choose_option(0, 0, 2, 80))
        ]
        labels = [[f"The {name} column" for name in table]] if self.choose_option(False, False, True) else []
        body = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        for _ in range(self.choose_option(0, 3)):
            body.insert(self.rng.integers(len(body)), [None] * len(header))
        return [*preamble, header, *labels, *body]

    def _write_text(self, rows, path):
        separator, missing_marker = self.choose_option(",", ";", "\t", "|"), self.choose_option("", "NA")
        decimal_mark = self.choose_option(".", ",") if separator == ";" else "."

        def format_cell(cell):
            return (
                str(cell).replace(".", decimal_mark)
                if isinstance(cell, float)
                else missing_marker
                if cell is None
                else cell
            )

        with path.open("w", encoding=self.choose_option("utf-8", "utf-8-sig", "utf-16", "cp1252"), newline="") as file:
            options = {
                "lineterminator": self.choose_option("\n", "\r\n"),
                "quoting": self.choose_option(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
            }
            csv.writer(file, delimiter=separator, **options).writerows([map(format_cell, row) for row in rows])


def draw_rows(layout, row_count_by_outcome):
    """Draw rows with a participant, a timestamp and an expected outcome: kept, or the rule that drops them."""
    outcomes = [outcome for outcome, count in row_count_by_outcome.items() for _ in range(count)]
    participants = np.resize(PARTICIPANTS, len(outcomes))
    return pd.DataFrame(
        {"outcome": outcomes, "participant": participants, "timestamp": layout.draw_times(len(outcomes))}
    )


def add_duplicates(layout, rows):
    return pd.concat(
        [rows, rows.head(layout.choose_option(0, 2)).assign(outcome="exact duplicates")], ignore_index=True
    )


def get_milliseconds(rows):
    return rows["timestamp"].dt.as_unit("ms").astype(np.int64)


@pytest.mark.parametrize("seed", SEEDS)
def test_responses_round_trip_in_random_layout(tmp_path, seed):
    rng = np.random.default_rng(seed)
    layout = RandomLayout(rng, TIMEZONES[seed % len(TIMEZONES)])
    rules = ("unanswered prompts", "responses without a time", "not selected by `where`", "excluded by `unless`")
    rows = draw_rows(layout, {"kept": 24} | {rule: rng.integers(4) for rule in rules})
    rows["stress"] = pd.Series(rng.integers(1, 6, len(rows)), dtype=object).mask(
        rows["outcome"] == rules[0], layout.choose_option(None, -99)
    )
    rows["hours"] = rng.integers(0, 48, len(rows)) / 4
    rows["timestamp"] = rows["timestamp"].mask(rows["outcome"] == rules[1])
    rows["form"], rows["status"] = (
        np.where(rows["outcome"] == rules[2], "intake", "day"),
        np.where(rows["outcome"] == rules[3], "test", "live"),
    )
    rows = add_duplicates(layout, rows)
    times, config, columns = layout.format_times(rows["timestamp"])
    name = layout.save_table(rows.drop(columns=["outcome", "timestamp"]).join(times), tmp_path, "diary")

    config = {"files_timezone": config.pop("timezone", None), "columns": columns | {"items": ["hours"]}, **config}
    config |= {"where": {"form": "day"}, "unless": {"status": "test"}, "unanswered": ["-99"]}
    study = open_diary(tmp_path, None, name, timezone=layout.timezone, **config)

    kept = rows[rows["outcome"] == "kept"].sort_values(["participant", "timestamp"])
    expected = zip(kept["participant"], get_milliseconds(kept), kept["stress"], kept["hours"], strict=True)
    assert list(study.reports.join(study.items).itertuples(index=False, name=None)) == list(expected)
    assert study.dropped + Counter(kept=len(study.reports)) == Counter(rows["outcome"])


@pytest.mark.parametrize("seed", SEEDS)
def test_sensor_rows_round_trip_in_random_layout(tmp_path, seed):
    rng = np.random.default_rng(1000 + seed)
    layout = RandomLayout(rng, TIMEZONES[seed % len(TIMEZONES)])
    rules = ("with no value", "no timestamp", "outside the valid range", "excluded by `unless`")
    rows = draw_rows(layout, {"kept": 24} | {rule: rng.integers(4) for rule in rules})
    rows["bpm"] = np.where(rows["outcome"] == rules[2], 0, rng.integers(200, 600, len(rows)) / 4)
    rows["bpm"] = rows["bpm"].mask(rows["outcome"] == rules[0])
    rows["timestamp"] = rows["timestamp"].mask(rows["outcome"] == rules[1])
    rows["contact"] = np.where(rows["outcome"] == rules[3], "poor", "good")
    rows = add_duplicates(layout, rows)
    times, config, columns = layout.format_times(rows["timestamp"])
    name = layout.save_table(rows.drop(columns=["outcome", "timestamp"]).join(times), tmp_path, "pulse")

    sensor = {
        "kind": "heart_rate",
        "files": name,
        "columns": ["bpm"],
        "unless": {"contact": "poor"},
        **config,
        **columns,
    }
    responses = "participant,time,stress\n" + "".join(
        f"{participant},2025-06-03 12:00,3\n" for participant in PARTICIPANTS
    )
    study = open_diary(tmp_path, responses, timezone=layout.timezone, sensors={"x": sensor})

    for participant, kept in rows[rows["outcome"] == "kept"].sort_values("timestamp").groupby("participant"):
        stream = study.person(participant).streams["x.bpm"]
        assert (stream.times.tolist(), stream.values.tolist()) == (
            get_milliseconds(kept).tolist(),
            kept["bpm"].tolist(),
        )
    coverage = compute_study_coverage(study, ExecutionContext(jobs=1))
    kept_count = coverage.by_participant.query("sensor == 'x'")["rows"].sum()
    assert Counter(coverage.dropped.get("x", {}), kept=kept_count) == Counter(rows["outcome"])
