import pytest

from modewatch.models.errors import InputError
from modewatch.offline_training.logs.reading import read_log
from tests.offline_training.logs.views import column, marks, names, noted

LOG = "machine,time,a,maintenance\nm1,1,5,\nm1,2,,1\nm2,1,6,\nm3,1,7,\n"
FACTS = "Machine;type;year;owner\nm2;big;2019;x\nm1;small;2011;y\nm9;big;2024;z\n"


def test_facts_join_the_rows_with_readings_and_are_remembered(read, write):
    log = read(LOG, facts=write(FACTS, "facts.csv"), ignore="owner")
    assert (names(log), marks(log)) == (["a", "type", "year"], [("m1", 2, "maintenance")])
    assert column(log, "type") == ["small", None, "big", None]
    assert noted(log, "no facts of 'm3'")
    later = write("machine,time,a\nm1,3,1\nm3,3,1\nm9,3,1\n")
    assert column(read_log([later], log.layout), "year") == [2011, None, 2024]
    more = write("machine,year\nm3,2001\nm9,2025\n", "more.csv")
    assert column(read_log([later], log.layout, facts=[more]), "year") == [2011, 2001, 2025]


def test_the_facts_of_a_printer_reach_its_nozzles(read, write):
    facts = write("printer,year\np1,2011\np2,2019\n")
    log = read(
        "printer,nozzle,time,a\np1,1,1,5\np1,2,1,5\np2,1,1,5\n", machine=["printer", "nozzle"], facts=facts
    )
    assert column(log, "year") == [2011, 2011, 2019]


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ("machine,year\nm1,2011\nm1,2012\n", "row 3 gives machine 'm1' a second 'year'"),
        ("machine,year\nM-1,2011\n", "Name the machines alike"),
        ("unit,year\nm1,2011\n", "no column 'machine'"),
        ("machine,a\nm1,2011\n", "have a column 'a'"),
        ("machine,year\n", "holds no rows"),
    ],
)
def test_facts_that_cannot_be_joined_are_refused(read, write, facts, message):
    with pytest.raises(InputError, match=message):
        read(LOG, facts=write(facts))
