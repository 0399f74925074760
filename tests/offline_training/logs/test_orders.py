"""Work orders as maintenance systems export them."""
# ruff: noqa: E501

import pytest

from modewatch.models.errors import InputError
from modewatch.offline_training.logs.reading import read_log
from tests.offline_training.logs.views import marks, noted

READINGS = "machine,time,a\nP-1,2025-01-13 00:00,5\nP-2,2025-01-13 00:00,6\n"
SAP = """Order;Order Type;Description;Equipment;Functional Loc.;System status;User Status;Basic start date;Created on;Actual start;Actual start time;Actual finish;Actual finish time;Total act.costs
4000101;PM01;Seal weeping, changed;P-1;K1-B01;TECO CNF  GMPS PRC;WOCO;14.01.2025;13.01.2025;15.01.2025;08:00:00;15.01.2025;11:00:00;1.234,50
4000102;PM01;Noise;P-1;K1-B01;REL  NMAT PRC;WOCR;20.01.2025;13.01.2025;00.00.0000;00:00:00;;00:00:00;0,00
4000103;PM01;Double;P-2;K1-B02;TECO DLFL;WOCO;14.01.2025;13.01.2025;14.01.2025;09:00:00;;00:00:00;0,00
4000104;PM01;Lamp in the hall;;K1;CLSD;WOCO;14.01.2025;13.01.2025;14.01.2025;09:00:00;;00:00:00;10,00
4000105;PM01;Seal dry;P-2;K1-B02;CLSD CNF;WOCO;14.01.2025;13.01.2025;;00:00:00;16.01.2025;10:30:00;80,00
"""
SAP_TABLE = """AUFNR,AUART,EQUNR,GSTRP,GSTRI,GSUZI,STTXT
4000101,PM01,P-1,20250114,20250115,080000,TABG RÜCK
4000102,PM01,P-1,20250120,00000000,000000,EROF FREI
4000105,PM01,P-0002,20250114,20250116,103000,ABGS
"""
MAXIMO = """WONUM,DESCRIPTION,LOCATION,ASSETNUM,WORKTYPE,STATUS,STATUSDATE,REPORTDATE,SCHEDSTART,ACTSTART,ACTFINISH,WOPRIORITY
1001,Seal,BR1,P-1,PM01,CLOSE,1/20/25 9:00 AM,1/14/25 9:00 AM,1/15/25 6:00 AM,1/15/25 8:00 AM,1/15/25 11:00 AM,1
1002,Seal,BR1,P-1,PM01,WSCH,1/20/25 9:00 AM,1/14/25 9:00 AM,1/25/25 6:00 AM,,,2
1003,Seal,BR2,P-2,PM01,CAN,1/20/25 9:00 AM,1/14/25 9:00 AM,1/15/25 6:00 AM,1/15/25 7:00 AM,,1
1004,Seal,BR2,P-2,PM01,COMP,1/20/25 9:00 AM,1/14/25 9:00 AM,,1/16/25 10:30 AM,1/16/25 1:00 PM,1
"""
BY_HAND = """Pump,Start,End,Type,Who,State
P-1,2025-01-15 08:00,2025-01-15 11:00,PM01,Ann,Completed
P-1,2025-01-17 08:00,,PM01,Bo,Not completed
P-2,2025-01-16 10:30,2025-01-16 12:00,PM01,Ann,done
"""
TICKED = """machine,time,type,completed
P-1,2025-01-15 08:00,PM01,yes
P-1,2025-01-17 08:00,PM01,no
P-2,2025-01-16 10:30,PM01,yes
"""
DONE = [("P-1", "2025-01-15T08:00:00Z", "PM01"), ("P-2", "2025-01-16T10:30:00Z", "PM01")]


@pytest.mark.parametrize("orders", [SAP, SAP_TABLE, MAXIMO, BY_HAND, TICKED], ids=lambda text: text[:5])
def test_an_export_gives_the_orders_that_were_done_at_their_actual_start(read, write, orders):
    events = [write(orders, "orders.csv")]
    log = read(READINGS, events=events)
    assert marks(log) == marks(read_log([write(READINGS)], log.layout, events=events)) == DONE
    assert noted(log, "not carried out")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("end", "2025-01-{}T11:00"),
        ("description", '"seal {}, changed"'),
        ("cost", "{}.50"),
        ("xyz", "job {}"),
    ],
)
def test_an_end_a_description_or_a_cost_is_no_kind(read, write, name, cell):
    rows = "".join(f"P-1,2025-01-{day} 08:00,{cell.format(day)}\n" for day in range(14, 26))
    log = read(READINGS, events=[write(f"machine,time,{name}\n{rows}")])
    assert (log.layout.kinds, len(marks(log))) == (("maintenance",), 12)


@pytest.mark.parametrize("part", ["123456", "10-P-101", "Replace bearing 6204"])
def test_a_kind_is_not_taken_for_a_time(read, write, part):
    log = read(READINGS, events=[write(f"machine,time,part\nP-1,2025-01-14,{part}\n")])
    assert log.layout.kinds == (f"part:{part}",)


def test_a_lone_column_of_other_statuses_names_the_kinds(read, write):
    log = read(READINGS, events=[write("machine,time,status\nP-1,2025-01-14,BROKEN\nP-2,2025-01-14,JAM\n")])
    assert log.layout.kinds == ("status:BROKEN", "status:JAM")


def test_what_the_names_do_not_tell_is_asked_for_and_remembered(read, write):
    orders = "a,b,c,status,kind\nP-1,2025-01-14,2025-01-15 08:00,klaar,PM01\nP-1,2025-01-14,2025-01-17,vervallen,PM01\n"
    events = [write(orders, "orders.csv")]
    with pytest.raises(InputError, match="--events-time COL"):
        read(READINGS, events=events)
    with pytest.raises(InputError, match=r"'klaar', 'vervallen' were carried out.*--done"):
        read(READINGS, events=events, events_time="c")
    log = read(READINGS, events=events, events_time="c", events_machine="a", done="Klaar")
    assert marks(log) == marks(read_log([write(READINGS)], log.layout, events=events)) == DONE[:1]


def test_a_priority_is_not_taken_for_a_numbered_machine(read, write):
    orders = "priority,asset,cycle,type\n1,2,5,seal\n2,2,9,seal\n"
    log = read("machine,cycle,a\n1,1,5\n2,1,6\n", time="cycle", events=[write(orders)])
    assert marks(log) == [("2", 5, "seal"), ("2", 9, "seal")]


@pytest.mark.parametrize("rows", ["", "P-1,2025-01-20 08:00,\n"])
def test_a_later_export_may_hold_no_order_that_was_started(read, write, rows):
    layout = read(READINGS, events=[write(MAXIMO, "orders.csv")]).layout
    events = write(f"ASSETNUM,SCHEDSTART,ACTSTART\n{rows}", "orders.csv")
    assert marks(read_log([write(READINGS)], layout, events=[events])) == []
