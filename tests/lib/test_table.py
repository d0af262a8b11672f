from docs import write_functions
from tanjit.lib import catalogue


def test_the_table_of_functions_is_current():
    assert write_functions.PAGE.read_text() == write_functions.page(), "run `python docs/write_functions.py`"


def test_no_function_is_counted_twice():
    names = [entry.name for entry in catalogue.entries()]
    assert sorted(set(names)) == sorted(names)
