"""Apple Health exports are read as iOS writes them, including malformed XML."""

import io

import pytest

from stresspipe import UserError
from stresspipe.io.formats import apple_health
from stresspipe.io.formats.apple_health import AppleHealth
from stresspipe.steps.features.extraction import Features
from tests.support.helpers import open_study

QUANTITY = "HKQuantityTypeIdentifier"


def render_record(record_type, value, start, end=None, unit="count/min", source="Watch", children=""):
    """`start` and `end` are a day of May 2025 and a time, such as `06 08:30`."""
    times = f'startDate="2025-05-{start}:00 +0200" endDate="2025-05-{end or start}:00 +0200"'
    tag = f'<Record type="{record_type}" sourceName="{source}" unit="{unit}" {times} value="{value}"'
    return f" {tag}>\n  {children}\n </Record>\n" if children else f" {tag}/>\n"


def render_heart_rate(bpm, **options):
    return render_record(f"{QUANTITY}HeartRate", bpm, f"06 08:{bpm % 60:02d}", **options)


def render_sleep(stage, start, end, source="Watch"):
    record_type, value = "HKCategoryTypeIdentifierSleepAnalysis", f"HKCategoryValueSleepAnalysis{stage}"
    return render_record(record_type, value, start, end, unit="", source=source)


def render_export(*elements):
    text = f'<?xml version="1.0"?>\n<HealthData locale="de_DE">\n{"".join(elements)}</HealthData>\n'
    return text.encode(errors="surrogateescape")


def read_export(content):
    return AppleHealth().read("export.xml", io.BytesIO(content))


def open_export(directory, *elements):
    (directory / "kim").mkdir()
    (directory / "kim" / "export.xml").write_bytes(render_export(*elements))
    (directory / "diary.csv").write_text("participant,time,stress\nkim,2025-05-06 11:00,3\n")
    export = "{watch: {format: apple_health, files: '{participant}'}}"
    sleep = "sleep: watch.sleep"
    (directory / "study.yaml").write_text(f"timezone: Europe/Rome\nfiles: diary.csv\nexports: {export}\n{sleep}")
    return open_study("data=study", f"data.path={directory}")


MALFORMED_VALUES = [
    *(f"a{character}b" for character in ("\x0b", "\x00", "\x1f", "\uffff", "\udcff")),
    *("a&#11;b", "a&#x0B;b", "a&#0;b", "&#55357;&#56832;", "R & D", "a&b", "a&nbsp;b", "&", "1 < 2", "A <B c"),
    *("<<HKDevice: 0x1>, name:Watch>", 'a 5" screen', "line\n\x0bbreak"),
]
MALFORMED_ELEMENTS = [
    *(render_heart_rate(62, children=f'<MetadataEntry key="Note" value="{text}"/>') for text in MALFORMED_VALUES),
    *(render_heart_rate(62, source=text) for text in MALFORMED_VALUES),
    render_heart_rate(62, source="R & D", children='<MetadataEntry key="a" value="\x0b"/>'),
    render_heart_rate(62, source='Watch" sourceName="Watch'),
    render_heart_rate(62, source='Scale" App Version="2.6'),
    render_heart_rate(62) + "\x0b &#1;\n",
    render_heart_rate(62) + ' <Workout a="1">\n  <WorkoutStatistics startDate="1" startDate="2"/>\n </Workout>\n',
    f' <Correlation type="a">\n{render_heart_rate(62, source="R & D")} </Correlation>\n',
]


@pytest.mark.parametrize("element", MALFORMED_ELEMENTS, ids=range(len(MALFORMED_ELEMENTS)))
def test_malformed_xml_loses_no_record_at_any_chunk_boundary(element, monkeypatch):
    content = render_export(render_heart_rate(61) * 4, element, element, render_heart_rate(63))
    assert list(read_export(content)["value"]) == [61] * 4 + [62, 62, 63]
    monkeypatch.setattr(apple_health, "_MAX_ELEMENT_BYTES", 700)
    for chunk_bytes in (1, 7, 100):
        monkeypatch.setattr(apple_health, "_XML_CHUNK_BYTES", chunk_bytes)
        assert list(read_export(content)["value"]) == [61] * 4 + [62, 62, 63]


def test_vertical_tab_in_another_record_keeps_the_heart_rate(tmp_path):
    note = '<MetadataEntry key="Note" value="tea\x0bcoffee"/>'
    caffeine = render_record(f"{QUANTITY}DietaryCaffeine", 80, "06 07:00", unit="mg", children=note)
    study = open_export(tmp_path, caffeine, render_heart_rate(84))
    assert list(study.person("kim").streams["watch.heart_rate.bpm"].values) == [84]


def test_unescaped_angle_brackets_do_not_count_as_nesting(monkeypatch):
    monkeypatch.setattr(apple_health, "_MAX_DEPTH", 5)
    assert len(read_export(render_export(*[render_heart_rate(70, source="<<HKDevice>>")] * 20))) == 20


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"</HealthData>", b"", "not a complete Apple Health export"),
        (b"</HealthData>", b"</HealthData><HealthData/>", "junk after"),
        (b'value="62"/>', b'value="62', "not a complete Apple Health export"),
        (b'value="62"/>', b"\x00" * 12, "not a complete Apple Health export"),
        (b'value="62"/>', b'value="62"/>' + b"\x00" * 400, "not a complete Apple Health export"),
        (b'value="62"', b'value="62" value="99"', "two values of value: '62' and '99'"),
        (b'endDate="2025-05-06 08:02:00 +0200"', b"", "lacks the attribute 'endDate'"),
    ],
)
@pytest.mark.parametrize("first_source", ["Watch", "R & D"])
def test_corrupt_export_raises(first_source, old, new, message):
    content = render_export(render_heart_rate(61, source=first_source), render_heart_rate(62), render_heart_rate(63))
    with pytest.raises(ValueError, match=message):
        read_export(content.replace(old, new))


def test_unread_record_types_are_listed():
    record_types = (f"{QUANTITY}DietaryWater", "HKCategoryTypeIdentifierMindfulSession", "HKDataTypeSleepDurationGoal")
    unsupported_records = [render_record(record_type, 1, "06 07:00") for record_type in record_types * 2]
    frame = read_export(
        render_export(render_heart_rate(70), render_sleep("InBed", "06 01:00", "06 02:00"), *unsupported_records)
    )
    assert frame.attrs["unread_quantities"] == ["DietaryWater", "MindfulSession", "SleepDurationGoal"]


@pytest.mark.parametrize(
    ("record_type", "unit", "expected"),
    [
        ("DistanceWalkingRunning", "yd", 1.8288),
        ("DistanceWalkingRunning", "km", 2000),
        ("ActiveEnergyBurned", "Cal", 2),
        ("ActiveEnergyBurned", "cal", 0.002),
        ("HeartRate", "count/s", 120),
    ],
)
def test_units_are_converted(record_type, unit, expected):
    frame = read_export(render_export(render_record(QUANTITY + record_type, 2, "06 07:00", unit=unit)))
    assert list(frame["value"]) == pytest.approx([expected])


def test_unknown_unit_raises_with_its_name(tmp_path):
    with pytest.raises(UserError, match="heart_rate in the unknown unit 'furlong'"):
        open_export(tmp_path, render_heart_rate(70, unit="furlong")).person("kim").streams  # noqa: B018


def test_record_repeated_in_a_correlation_counts_once(tmp_path):
    steps = render_record(f"{QUANTITY}StepCount", 40, "06 07:00", "06 07:05", unit="count")
    study = open_export(tmp_path, steps, f"<Correlation>{steps}</Correlation>")
    assert list(study.person("kim").streams["watch.steps.count"].values) == [40]


def test_overlapping_sources_count_once(tmp_path):
    rows = [(300, "07:00", "07:05", "Watch"), (280, "07:01", "07:06", "Phone"), (50, "09:00", "09:02", "Phone")]
    records = [
        render_record(f"{QUANTITY}StepCount", count, f"06 {start}", f"06 {end}", "count", source)
        for count, start, end, source in rows
    ]
    assert list(open_export(tmp_path, *records).person("kim").streams["watch.steps.count"].values) == [300, 50]


def test_fragmented_night_sums_the_stages_of_all_sources_once(tmp_path):
    study = open_export(
        tmp_path,
        render_sleep("InBed", "05 21:30", "06 07:30", "Phone"),
        render_sleep("AsleepCore", "05 22:30", "06 00:30"),
        render_sleep("Awake", "06 00:30", "06 00:45"),
        render_sleep("AsleepDeep", "06 00:45", "06 03:00"),
        render_sleep("Asleep", "06 01:00", "06 02:30", "App"),
        render_sleep("Awake", "06 03:00", "06 04:30"),
        render_sleep("AsleepREM", "06 04:30", "06 06:00"),
        render_sleep("AsleepUnspecified", "06 05:30", "06 06:30", "App"),
    )
    features = Features(sensors=False, sleep=True).extract(study, study.reports)
    assert features.to_numpy().tolist() == [[6.25, 1.5]]
