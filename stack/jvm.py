"""Fetches Apache Kafka's jars, and builds the commands that run them."""

import os
import subprocess
import warnings
from pathlib import Path

from stack import cache, programs
from stack.errors import StackError, format_log_tail

KAFKA_VERSION = "4.4.0"

# C1 and the serial collector suit a broker that shares a few cores with its clients.
_JAVA_OPTIONS = [
    "-Xms128m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=128m",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
]


def build_kafka_command(main_class: str, *args: str | Path) -> list[str | Path]:
    jars = cache.ensure_built(f"programs/kafka-{KAFKA_VERSION}", _fetch_jars)
    return [programs.find_program("java"), *_JAVA_OPTIONS, "-cp", jars / "*", main_class, *args]


def _fetch_jars(directory: Path) -> None:
    java = programs.find_program("java")
    command: list[str | Path] = [
        programs.find_program("mvn"),
        "--batch-mode",
        f"--file={Path(__file__).with_name('pom.xml')}",
        f"-Dkafka.version={KAFKA_VERSION}",
        f"-DoutputDirectory={directory}",
        "--strict-checksums",
        "--update-snapshots",  # Otherwise Maven caches a failed download for a day
        "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies",
    ]
    environment = os.environ | {"JAVA_HOME": "", "PATH": f"{java.parent}{os.pathsep}{os.environ['PATH']}"}
    if java.is_relative_to(cache.get_root()) and (ca_bundle := os.environ.get("SSL_CERT_FILE")):
        command += _build_truststore(Path(ca_bundle), directory / "authorities.p12")
    cache.print_status(f"Fetching Apache Kafka {KAFKA_VERSION} with Maven into {directory}")
    log_path = directory.with_name("maven.log")
    with log_path.open("w") as log:
        maven = subprocess.run(command, env=environment, stdout=log, stderr=log)
    if maven.returncode != 0:
        raise StackError(f"Maven could not fetch Kafka. {format_log_tail(log_path)}")


def _build_truststore(ca_bundle: Path, store: Path) -> list[str]:
    """conda-forge's Java ignores SSL_CERT_FILE, and so would fail behind a proxy that the other downloads trust."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    with warnings.catch_warnings(action="ignore"):  # Deprecated certificates in the system CA bundle.
        certificates = x509.load_pem_x509_certificates(ca_bundle.read_bytes())
    entries = [pkcs12.PKCS12Certificate(certificate, b"%d" % number) for number, certificate in enumerate(certificates)]
    store.write_bytes(pkcs12.serialize_java_truststore(entries, NoEncryption()))
    return [f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword="]
