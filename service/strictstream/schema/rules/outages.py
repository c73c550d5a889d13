"""Classifies a validator's exception as an outage or a programming error, by type and error code, never by message.

Types are matched by name, because the client libraries that define them may not be installed.
"""

import errno
import re
from collections.abc import Iterator

_MAX_CAUSE_DEPTH = 10
_OUTAGE_TYPES = {
    *("Unavailable", "ConnectionError", "TimeoutError", "gaierror", "SSLError", "IncompleteRead"),
    *("TransportError", "Timeout", "ChunkedEncodingError", "RetryError", "MaxRetryError"),  # httpx, requests, urllib3
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("OperationalError", "InterfaceError", "DisconnectionError", "PoolError"),  # DB-API, with no error code
    *("ReadOnlyError", "ClusterDownError", "TryAgainError", "OutOfMemoryError"),  # redis
    *("ConnectionFailure", "HTTPClientError"),  # pymongo, botocore
}
_PROGRAMMING_ERROR_TYPES = {"UnsupportedProtocol", "LocalProtocolError", "ProgrammingError"}
_OUTAGE_ERRNOS = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_OUTAGE_HTTP_STATUSES = (401, 402, 403, 407, 408, 429)
_OUTAGE_GRPC_STATUSES = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "UNAUTHENTICATED"}
_OUTAGE_SQLITE_ERRORS = {
    *("BUSY", "LOCKED", "NOMEM", "READONLY", "INTERRUPT", "IOERR", "CORRUPT", "FULL", "CANTOPEN", "PROTOCOL", "NOTADB")
}
_SQLSTATE = re.compile(r"[0-9A-Z]{5}")
# Connection, authorization, rollback, resources, shutdown, system error, read-only replica, lock, ODBC timeout.
_OUTAGE_SQLSTATE_PREFIXES = ("08", "28", "40", "53", "57", "58", "25006", "55P03", "HYT")
_MYSQL_PACKAGES = {"pymysql", "MySQLdb", "mysql", "mariadb", "asyncmy"}
_OUTAGE_MYSQL_CODES = {
    *(1021, 1037, 1040, 1041, 1042, 1043, 1045, 1047, 1053, 1129, 1130, 1135, 1203, 1205, 1213, 1226, 1290, 1317),
    *(1836, 1927, 3024, 4031),
    *range(1152, 1162),  # Network errors.
    *range(2001, 2014),  # Client errors: cannot connect, or lost the connection.
    *(2026, 2055),
}


def find_outage(error: BaseException) -> BaseException | None:
    """Returns the exception, `error` or one that it wraps, that indicates an unavailable dependency."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(find_outage, error.exceptions)), None)
    chain = list(_walk_causes(error))
    # An error code outranks a type: SQLAlchemy and Django wrap a syntax error in their own OperationalError.
    for cause in chain:
        if (is_outage := _classify_by_code(cause)) is not None:
            return cause if is_outage else None
    for cause in chain:
        type_names = {base.__name__ for base in type(cause).__mro__}
        if type_names & _PROGRAMMING_ERROR_TYPES:
            return None
        if type_names & _OUTAGE_TYPES or (isinstance(cause, OSError) and cause.errno in _OUTAGE_ERRNOS):
            return cause
    return None


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Stops at ValueError or AssertionError, which reject the value, unless it is a certificate error (an OSError)."""
    for _ in range(_MAX_CAUSE_DEPTH):
        if error is None or (isinstance(error, ValueError | AssertionError) and not isinstance(error, OSError)):
            return
        yield error
        wrapped = (getattr(error, "orig", None), error.__cause__, getattr(error, "reason", None))
        error = next((each for each in wrapped if isinstance(each, BaseException)), None)


def _classify_by_code(error: BaseException) -> bool | None:
    """Returns whether the error code of `error` is an outage's, or None if it has no code."""
    if type(error).__name__ == "Unavailable" or getattr(error, "connection_invalidated", False):
        return True
    if isinstance(status := _get_http_status(error), int):
        return status >= 500 or status in _OUTAGE_HTTP_STATUSES
    if isinstance(name := getattr(error, "sqlite_errorname", None), str):
        return name.removeprefix("SQLITE_").partition("_")[0] in _OUTAGE_SQLITE_ERRORS
    package, first_argument = type(error).__module__.partition(".")[0], next(iter(error.args), None)
    if package == "grpc" and callable(get_code := getattr(error, "code", None)):
        return get_code().name in _OUTAGE_GRPC_STATUSES
    if package in _MYSQL_PACKAGES and isinstance(code := getattr(error, "errno", first_argument), int) and code >= 1000:
        return code in _OUTAGE_MYSQL_CODES
    sqlstate = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    if package == "pyodbc":
        sqlstate = first_argument
    elif package == "pg8000" and isinstance(first_argument, dict):
        sqlstate = first_argument.get("C")
    if isinstance(sqlstate, str) and _SQLSTATE.fullmatch(sqlstate) and sqlstate != "HY000":  # HY000 is "general error".
        return sqlstate.startswith(_OUTAGE_SQLSTATE_PREFIXES)
    return None


def _get_http_status(error: BaseException) -> object:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(response, "status_code", None) or getattr(error, "status", None)
