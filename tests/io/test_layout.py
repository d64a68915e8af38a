"""Locating the header and the data: preambles, label rows, row names and headerless tables."""

import pandas as pd
import pytest

from stresspipe import UserError
from stresspipe.io import delimited
from tests.io.helpers import RESPONSES
from tests.support.study_files import list_responses, list_sensor_rows, open_diary, open_sensor


def write_workbook(path, rows):
    pd.DataFrame(rows).to_excel(path, header=False, index=False)


def test_row_number_column_is_not_redcap_record_id(tmp_path):
    content = ",record,sent,stress\n0,kim,2025-06-02 09:10,4\n1,kim,2025-06-03 09:20,1\n"
    assert list_responses(open_diary(tmp_path, content, format="redcap", columns={"time": "sent"})) == RESPONSES


def test_extra_last_cell_is_not_a_row_name(tmp_path):
    with pytest.raises(UserError, match="row 2 has 3 cells"):
        list_sensor_rows(open_sensor(tmp_path, "time,v\n1748850001,5,7\n1748850033,6,7\n", columns=["v"]), "v")


SPLIT_HEADER = [
    ["Entry", "Sent", "Your code", "Right now I feel", "", ""],
    ["", "", "Open-Ended Response", "Calm", "Worried", "Sad"],
    [70, "2025-06-02 09:10", "kim", 2, 4, 3],
    [71, "2025-06-03 09:20", "kim", 5, 1, 3],
]
LEGACY_QUALTRICS = [
    ["V1", "V4", "V7", "V9", "Q3"],
    ["ResponseID", "ExternalDataReference", "Status", "EndDate", "How worried are you," + "\n" * 150 + "right now?"],
    ["R_a", "kim", 1, "2025-06-01 09:00:00", 5],
    ["R_b", "kim", 0, "2025-06-02 09:10:00", 4],
    ["R_c", "kim", 0, "2025-06-03 09:20:00", 1],
]
FRENCH_QUALTRICS = [
    ["EndDate", "Status", "ExternalReference", "DistributionChannel", "Q3"],
    ["Date de fin", "Type de réponse", "Référence externe", "Canal de distribution", "1. Inquiet ?"],
    ["2025-06-01 09:00:00", "Aperçu de l'enquête", "kim", "preview", 5],
    ["2025-06-02 09:10:00", "Adresse IP", "kim", "email", 4],
    ["2025-06-03 09:20:00", "Adresse IP", "kim", "email", 1],
]
UNIT_ROW_TABLE = [
    ["participant", "time", "stress"],
    ["", "local", "1 to 5"],
    ["kim", "2025-06-02 09:10", 4],
    ["kim", "2025-06-03 09:20", 1],
]


@pytest.mark.parametrize("name", ["d.csv", "d.xlsx"])
@pytest.mark.parametrize(
    ("rows", "config"),
    [
        (SPLIT_HEADER, {"columns": {"participant": "Your code", "time": "Sent", "stress": "Worried"}}),
        (LEGACY_QUALTRICS, {"format": "qualtrics", "columns": {"stress": "Q3"}}),
        (FRENCH_QUALTRICS, {"format": "qualtrics", "columns": {"stress": "Q3"}}),
        (UNIT_ROW_TABLE, {}),
    ],
    ids=["split", "legacy", "translated", "units"],
)
def test_second_header_row_is_not_data(tmp_path, rows, config, name):
    if name.endswith(".xlsx"):
        write_workbook(tmp_path / name, rows)
    else:
        pd.DataFrame(rows).to_csv(tmp_path / name, header=False, index=False)
    study = open_diary(tmp_path, None, name, **config)
    assert (list_responses(study), study.dropped["unanswered prompts"]) == (RESPONSES, 0)


@pytest.mark.parametrize("table", ["time,stress\n2025-06-02 09:10,4", "note,time,stress\nlate,2025-06-02 09:10,4"])
def test_preamble_key_is_not_a_column(tmp_path, table):
    with pytest.raises(UserError, match="no column 'participant'"):
        open_diary(tmp_path, f"Participant,kim\n{table}\n")


@pytest.mark.parametrize("first_row", ["kim,NA,NA", "kim,[not completed],", "kim,,"])
def test_unanswered_first_row_is_not_a_header(tmp_path, first_row):
    study = open_diary(tmp_path, f"participant,time,stress\n{first_row}\nkim,2025-06-02 09:10,4\n")
    assert study.dropped["unanswered prompts"] == 1


def test_invalid_first_row_is_not_a_header(tmp_path):
    with pytest.raises(UserError, match="row 2: 'soon'"):
        open_diary(tmp_path, "participant,time,stress\nkim,soon,2\nkim,2025-06-02 09:10,4\n")


@pytest.mark.parametrize("kind", ["level", "features"])
@pytest.mark.parametrize("line_count", [3, 147, 900])
def test_header_is_found_below_long_preamble(tmp_path, line_count, kind):
    preamble = "".join(f'"Property {index}:","{index}"\n' for index in range(line_count))
    table = '\n"Line","Date","Time","Counts"\n\n"1","2025-06-03","11:41:07","12"\n"2","2025-06-03","11:58:31","47"\n'
    study = open_sensor(tmp_path, preamble + table, kind=kind, date="Date", time="Time", columns=["Counts"])
    assert list_sensor_rows(study, "Counts") == [("06-03 11:41:07", 12), ("06-03 11:58:31", 47)]


ACTIGRAPH = """------------ Data File Created By ActiGraph at 30 Hz date format d/M/yyyy -----------
Start Time 11:57:20
Start Date 3/6/2025
Epoch Period (hh:mm:ss) 00:00:30
Download Time 16:00:00
Current Memory Address: 0     Mode = 13
--------------------------------------------------
"""
COUNTS = "5,1,0,7\n9,2,4,\n\n8,0,0,11\n"


@pytest.mark.parametrize("chunk_count", [1, 2])
@pytest.mark.parametrize(
    ("content", "config"),
    [
        (ACTIGRAPH + COUNTS, {}),
        ("".join(f'"{line}","","",""\n' for line in ACTIGRAPH.splitlines()) + COUNTS.replace("5,1", "5,NA"), {}),
        (ACTIGRAPH + "Axis1,Axis2,Axis3,Steps\n" + COUNTS, {}),
        ("Start:,2025-06-03 11:57:20\nSampling interval (s):,30\n" + COUNTS, {"column_names": [*"abc", "steps"]}),
        (
            "Start date;03.06.2025\nStart time;11:57:20\nEpoch length;0.5 min\na;b;c;steps\n"
            + COUNTS.replace(",", ";"),
            {"time_format": "%d.%m.%Y %H:%M:%S"},
        ),
    ],
    ids=["actigraph", "quoted", "header", "column_names", "semicolons"],
)
def test_start_time_and_epoch_length_replace_timestamps(tmp_path, monkeypatch, content, config, chunk_count):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", len(content) + 1 if chunk_count == 1 else len(content) - 12)
    rows = list_sensor_rows(open_sensor(tmp_path, content, kind="event", columns=["steps"], **config), "steps")
    assert [rows[0], rows[2]] == [("06-03 11:57:50", 7), ("06-03 11:58:50", 11)]


def test_total_row_is_not_a_sample(tmp_path):
    study = open_sensor(tmp_path, ACTIGRAPH + COUNTS + "Total,3,4,18\n", kind="event", columns=["steps"])
    recording, dropped = study.sensors["x"].read("kim")
    assert (recording.table["steps"].sum(), dropped["no timestamp"]) == (18, 1)


def test_sampling_rate_replaces_timestamps(tmp_path):
    content = ACTIGRAPH.replace("00:00:30", "00:00:00") + "Accelerometer X,Accelerometer Y\n" + "0.5,1\n" * 90
    recording = open_sensor(tmp_path, content, columns=["Accelerometer X"]).sensors["x"].read("kim")[0]
    assert recording.times[[30, 60]].tolist() == [recording.times[0] + 1000, recording.times[0] + 2000]


def test_headerless_table_requires_column_names(tmp_path):
    content = "kim,2025-06-02 09:10,4\nkim,2025-06-03 09:20,1\n"
    assert list_responses(open_diary(tmp_path, content, column_names=["participant", "time", "stress"])) == RESPONSES
    with pytest.raises(UserError, match="column_names"):
        list_sensor_rows(open_sensor(tmp_path, "Start 2025-06-03 11:00\nEpoch 1 min\n1,2\n", columns=["v"]), "v")
