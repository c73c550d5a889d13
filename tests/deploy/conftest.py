import pytest

from tests.deploy import chart


@pytest.fixture(scope="session")
def default():
    return chart.render_chart()


@pytest.fixture(scope="session")
def production():
    return chart.render_chart(chart.PRODUCTION)


@pytest.fixture(scope="session")
def all_options():
    return chart.render_chart(*chart.ALL_OPTIONS)
