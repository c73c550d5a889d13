"""The chart against a real Kubernetes API server. It has no nodes, so no pod starts."""

import json
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from stack import allocate_port
from tests.deploy.chart import ALL_OPTIONS, CHART, render_chart, run_helm
from tests.deploy.servers import get_status_code, run_process
from tests.support.topics import wait_until

CUSTOM = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
}


def pluralize_kind(kind):
    return {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}.get(kind, f"{kind.lower()}s")


def build_collection_path(body):
    prefix = "/api/v1" if body["apiVersion"] == "v1" else f"/apis/{body['apiVersion']}"
    return f"{prefix}/namespaces/{body['metadata']['namespace']}/{pluralize_kind(body['kind'])}"


def build_permissive_crd(kind):
    """Build a CRD that accepts any spec. The optional test below checks the operators' schemas."""
    group, version = CUSTOM[kind].split("/")
    schema = {
        "type": "object",
        "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    versions = [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
    names = {"kind": kind, "plural": pluralize_kind(kind)}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    return {"metadata": {"name": f"{pluralize_kind(kind)}.{group}"}, "spec": spec}


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("cluster"), allocate_port()
    store, peer, url = (
        f"http://127.0.0.1:{allocate_port()}",
        f"http://127.0.0.1:{allocate_port()}",
        f"https://127.0.0.1:{port}",
    )
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    key, certificate, token = directory / "key", directory / "certificate", directory.name + str(port)
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    (directory / "tokens").write_text(f"{token},test,test,system:masters\n")
    etcd = f"""--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}
        --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"""
    server = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --tls-cert-file={certificate} --tls-private-key-file={key} --token-auth-file={directory / "tokens"}
        --service-account-key-file={key} --service-account-signing-key-file={key} --service-account-issuer={url}
        --service-cluster-ip-range=10.0.0.0/24 --endpoint-reconciler-type=none --watch-cache=false
        --disable-admission-plugins=ServiceAccount,RuntimeClass"""
    options = {
        "verify": ssl.create_default_context(cafile=certificate),
        "headers": {"authorization": f"Bearer {token}"},
    }
    with (
        run_process(
            "etcd", [program("etcd"), *etcd.split()], directory, lambda: get_status_code(f"{store}/health") == 200
        ),
        run_process(
            "kube-apiserver",
            [program("kube-apiserver"), *server.split()],
            directory,
            lambda: get_status_code(f"{url}/readyz", **options) == 200,
        ),
        httpx.Client(base_url=url, timeout=60, trust_env=False, **options) as client,
    ):
        restricted = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        for name in ("billing", "monitoring"):
            client.post(
                "/api/v1/namespaces", json={"metadata": {"name": name, "labels": restricted}}
            ).raise_for_status()
        for kind, version in CUSTOM.items():
            client.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=build_permissive_crd(kind))
            wait_until(
                lambda kind=kind, version=version: client.get(f"/apis/{version}/{pluralize_kind(kind)}").is_success
            )
        client.flags = [f"--kube-apiserver={url}", f"--kube-ca-file={certificate}", f"--kube-token={token}"]
        yield client


def validate_object(cluster, body):
    response = cluster.post(
        build_collection_path(body), params={"dryRun": "All", "fieldValidation": "Strict"}, json=body
    )
    return response.headers.get_list("warning") + ([] if response.is_success else [response.json()["message"]])


def test_objects_pass_dry_run_under_restricted_pod_standard(cluster, default, all_options):
    longest = render_chart(*ALL_OPTIONS, release="a" * 53)
    bodies = [*default.values(), *all_options.values(), *longest.values()]
    assert [objection for body in bodies for objection in validate_object(cluster, body)] == []


def test_dry_run_rejects_invalid_objects(cluster):
    unsafe = render_chart(values={"securityContext": {"allowPrivilegeEscalation": True}})["Deployment", "worker"]
    assert "PodSecurity" in validate_object(cluster, unsafe)[0]
    unsafe["spec"]["replica"] = 1
    assert "unknown field" in validate_object(cluster, unsafe)[-1]


def test_chart_installs_and_upgrades(cluster):
    install = ["upgrade", "--install", "invoices", CHART, "--namespace=billing", *cluster.flags]
    first = run_helm(*install)
    assert "port-forward deploy/invoices-strictstream-review 8765" in first.stdout, first.stderr
    second = run_helm(*install, *ALL_OPTIONS)
    assert "Review dead letters at https://review.example.com" in second.stdout, second.stderr


@pytest.mark.optional
def test_custom_resources_match_operator_schemas(all_options):
    script = Path(__file__).with_name("operator_models.py")
    custom = [body for (kind, _), body in all_options.items() if kind in CUSTOM]
    subprocess.run(
        [sys.executable, "-m", "uv", "run", "--script", script], input=json.dumps(custom).encode(), check=True
    )
