"""Classification of validator exceptions, and limits on hung validators."""

import asyncio
import sqlite3
import threading
import urllib.error
from contextlib import closing, suppress
from typing import Annotated

import httpx
import pytest
import redis
from pydantic import BaseModel, Field

from strictstream.core.document_scope import DocumentScope, document_scope
from strictstream.core.errors import Unavailable
from strictstream.core.outcome import Reason
from strictstream.schema import load_schema
from strictstream.schema.rules import runner, thread_pool
from strictstream.validators import Check
from tests.schema.test_validation import all_validator_kinds, make_raising_validator


def make_schema(validator):
    class Bill(BaseModel):
        supplier: Annotated[str, Check(validator)]

    return load_schema(Bill)


def make_error(qualified_name, *arguments, **attributes):
    """A stand-in for the exception of a driver that is not installed."""
    module, _, name = qualified_name.rpartition(".")
    return type(name, (Exception,), {"__module__": module, **attributes})(*arguments)


def capture_error(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error
    raise AssertionError("no exception was raised")


def execute_sql(statement, uri="file::memory:"):
    with closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute(statement)


SQL_TYPO = capture_error(execute_sql, "SELECT name FROM supliers")
MISSING_DATABASE = capture_error(execute_sql, "SELECT 1", "file:/no/such/directory/suppliers.db?mode=ro")
PROGRAMMING_ERRORS = [
    SQL_TYPO,
    capture_error(execute_sql, "SELEC 1"),
    make_error("sqlalchemy.exc.OperationalError", orig=SQL_TYPO),
    make_error("pymysql.err.OperationalError", 1054, "Unknown column"),
    make_error("psycopg.OperationalError", sqlstate="54001"),
    make_error("psycopg2.errors.UndefinedTable", pgcode="42P01"),
    make_error("pyodbc.OperationalError", "42S02", "Invalid object name"),
    httpx.UnsupportedProtocol("no scheme"),
    urllib.error.URLError("unknown url type: htp"),
    redis.ResponseError("WRONGTYPE"),
    SystemExit(1),
    KeyboardInterrupt(),
    GeneratorExit(),
    StopIteration(),
    asyncio.CancelledError(),
    BaseException(),
]
OUTAGES = [
    MISSING_DATABASE,
    make_error("sqlalchemy.exc.OperationalError", orig=MISSING_DATABASE),
    make_error("sqlalchemy.exc.DBAPIError", connection_invalidated=True),
    make_error("pymysql.err.OperationalError", 2003, "Can't connect"),
    make_error("psycopg.OperationalError", sqlstate=None),
    make_error("asyncpg.exceptions.CannotConnectNowError", sqlstate="57P03"),
    make_error("pg8000.exceptions.DatabaseError", {"C": "53300"}),
    make_error("botocore.exceptions.ClientError", response={"ResponseMetadata": {"HTTPStatusCode": 503}}),
    redis.ReadOnlyError(),
    redis.exceptions.ClusterDownError("CLUSTERDOWN"),
    ExceptionGroup("lookups", [KeyError(), ConnectionError()]),
]


@all_validator_kinds
@pytest.mark.parametrize("error", PROGRAMMING_ERRORS, ids=repr)
async def test_a_programming_error_is_a_validation_problem(build_schema, error):
    [problem] = (await build_schema(make_raising_validator(error)).validate({"supplier": "a"})).problems
    assert problem.reason is Reason.VALIDATION
    assert "crashed" in problem.message


@all_validator_kinds
@pytest.mark.parametrize("error", OUTAGES, ids=repr)
async def test_an_outage_raises_unavailable(build_schema, error):
    with pytest.raises(Unavailable):
        await build_schema(make_raising_validator(error)).validate({"supplier": "a"})


async def test_an_exit_in_a_default_factory_is_a_validation_problem():
    class Bill(BaseModel):
        supplier: str = Field(default_factory=lambda: make_raising_validator(SystemExit(1))(None))

    [problem] = (await load_schema(Bill).validate({})).problems
    assert "SystemExit" in problem.message


@pytest.fixture
def hanging_validator(monkeypatch):
    """Hangs on the value "hang", and records each such call in `hung_calls`."""
    monkeypatch.setattr(runner, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(runner, "MIN_RETRY_SECONDS", 0.01)
    released = threading.Event()

    def validator(supplier):
        if supplier == "hang":
            validator.hung_calls.append(supplier)
            released.wait()

    validator.hung_calls = []
    yield validator
    released.set()


async def test_hung_threads_are_bounded_and_the_validator_recovers(hanging_validator, monkeypatch):
    schema = make_schema(hanging_validator)
    for _ in range(5):
        validations = (schema.validate({"supplier": "hang"}) for _ in range(100))
        assert all(isinstance(each, Unavailable) for each in await asyncio.gather(*validations, return_exceptions=True))
    assert len(hanging_validator.hung_calls) <= thread_pool.MAX_ACTIVE_THREADS + thread_pool.CIRCUIT_BREAKER_THRESHOLD

    monkeypatch.setattr(runner, "TIMEOUT_SECONDS", 10)
    assert (await make_schema(lambda _: True).validate({"supplier": "a"})).problems == []
    after_probe_interval = thread_pool.time.monotonic() + 61
    monkeypatch.setattr(thread_pool, "time", type("Clock", (), {"monotonic": lambda: after_probe_interval}))
    validated = await asyncio.gather(*(schema.validate({"supplier": "a"}) for _ in range(100)))
    assert not any(each.problems for each in validated)


async def test_isolated_hang_is_a_validation_problem(hanging_validator):
    schema = make_schema(hanging_validator)
    with document_scope.set(DocumentScope(max_validator_calls=None)):
        hanging = asyncio.create_task(schema.validate({"supplier": "hang"}))
    async with asyncio.timeout(30):
        while not hanging.done():
            with suppress(Unavailable):
                await schema.validate({"supplier": "a"})
    assert "hung on this value" in hanging.result().problems[0].message
    assert len(hanging_validator.hung_calls) < 6


async def test_value_is_retried_while_all_calls_hang(hanging_validator):
    with document_scope.set(DocumentScope(max_validator_calls=5)), pytest.raises(Unavailable):
        await make_schema(hanging_validator).validate({"supplier": "hang"})
