"""Responses are deduplicated without merging distinct ones, and every dropped row is counted."""

import numpy as np
import pytest

from stresspipe import UserError
from tests.support.helpers import open_study
from tests.support.study_files import open_diary


@pytest.mark.parametrize(
    ("code", "values", "expected"),
    [
        (0, [0, 3, 0, 6], [0, 3, 0, 6]),
        (99, [99, 0, 100, 40], [99, 0, 100, 40]),
        (-1, [-1, -3, 3, 0], [-1, -3, 3, 0]),
        (99, [99, 1, 5, 2], [np.nan, 1, 5, 2]),
        (9, [9, 1, 7, 2], [np.nan, 1, 7, 2]),
        (-1, [-1, 0, 4, 2], [np.nan, 0, 4, 2]),
        ("skipped", ["skipped", 0, 4, 2], [np.nan, 0, 4, 2]),
    ],
)
def test_unanswered_code_is_kept_where_plausible_item_value(tmp_path, code, values, expected):
    config = {"columns": {"items": ["item"]}}
    rows = (f"kim,2025-06-0{day} 10:00,3,{value}\n" for day, value in enumerate(values, start=1))
    content = "participant,time,stress,item\n" + "".join(rows)
    study = open_diary(tmp_path, content, unanswered=[str(code)], **config)
    np.testing.assert_array_equal(study.items["item"], expected)
    assert any("data.missing" in warning for warning in study.cautions) == (values == expected)
    assert np.isnan(open_diary(tmp_path, None, missing=[str(code)], **config).items["item"][0])


BURST_CSV = "participant,burst,day,beep,stress\nkim,1,1,1,2\nkim,1,1,2,2\nkim,1,2,1,3\nkim,2,1,1,5\nkim,2,1,2,2\n"
DAY_AND_BEEP = {"columns": {"day": "day", "beep": "beep"}}


def test_restarting_day_numbers_raise_unless_filtered_or_averaged(tmp_path):
    with pytest.raises(UserError, match=r"\(participant, day, beep\) is not unique.*'kim' at day 1, beep 1"):
        open_diary(tmp_path, BURST_CSV, **DAY_AND_BEEP)
    assert open_diary(tmp_path, None, where={"burst": "2"}, **DAY_AND_BEEP).reports["level"].tolist() == [5, 2]
    assert open_diary(tmp_path, None, average_simultaneous=True, **DAY_AND_BEEP).reports["level"].tolist() == [4, 2, 3]


def test_long_format_raises_unless_item_is_selected(tmp_path):
    rows = [
        f"kim,2025-06-0{day} 10:00,{item},{value}" for day in (1, 2) for item, value in (("calm", 5), ("worried", day))
    ]
    (tmp_path / "d.csv").write_text("\n".join(["participant,time,item,value", *rows]))
    overrides = ("data=diary", f"data.path={tmp_path}/d.csv", "data.timezone=UTC", "data.columns.stress=value")
    with pytest.raises(UserError, match=r"not unique.*data\.where"):
        open_study(*overrides)
    study = open_study(*overrides, "data.where.item=worried")
    assert (study.reports["level"].tolist(), study.dropped.total()) == ([1, 2], 2)


def test_other_mpath_forms_are_not_unanswered_prompts(tmp_path):
    rows = [
        "intake;1748850017;7200;",
        "day;1748860017;7200;4",
        "day;;7200",
        "evening;1748890017;7200;",
        "evening;;7200",
    ]
    content = "connectionId;questionListName;timeStampStart;timeZoneOffset;stress\n" + "".join(
        f"7;{row}\n" for row in rows
    )
    study = open_diary(tmp_path, content, format="mpath")
    assert +study.dropped == {"unanswered prompts": 1, "rows of other forms": 3}
    assert study.unanswered.empty


def test_mpath_sample_has_749_unanswered_prompts(real_data):
    directory = real_data.parent / "exports" / "mpath"
    if not directory.exists():
        pytest.skip("no sample exports beside STRESSPIPE_DATA")
    config = {"format": "mpath", "scale": "0..100", "columns": {"stress": "slider_anxious_sliderNegPos"}}
    study = open_diary(directory, None, "basic.csv", **config)
    assert (len(study.reports), +study.dropped) == (1251, {"unanswered prompts": 749, "rows of other forms": 221})
