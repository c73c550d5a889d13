"""Renders the chart, and materializes a pod's files and environment as a kubelet would."""

import os
import subprocess
from base64 import b64decode
from pathlib import Path

import yaml

from stack import programs

CHART = Path(__file__).parents[2] / "helm/strictstream"
PRODUCTION = f"--values={CHART / 'values-production.yaml'}"
# With the production example, every value that changes what is rendered.
ALL_OPTIONS = [PRODUCTION, f"--values={Path(__file__).with_name('other-options.yaml')}"]


def run_helm(*arguments, values=None, kubeconfig=os.devnull):
    return subprocess.run(
        [programs.find_program("helm"), *arguments, "--values=-"],
        input=yaml.safe_dump(values or {}),
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
    )


def render_chart(*arguments, values=None, release="strictstream"):
    """Return the rendered objects by (kind, name)."""
    result = run_helm("template", release, CHART, "--namespace=billing", *arguments, values=values)
    assert result.returncode == 0, result.stderr
    documents = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"].removeprefix("strictstream-")): each for each in documents}


def get_pod_spec(objects, component):
    return objects["Deployment", component]["spec"]["template"]["spec"]


def materialize_pod(objects, component, root, secrets):
    """Writes the pod's volumes under `root`, and returns its environment with every path moved there."""
    pod = get_pod_spec(objects, component)
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        directory = Path(f"{root}{mount['mountPath']}")
        directory.mkdir(parents=True)
        for source in volumes[mount["name"]].get("projected", {}).get("sources", []):
            if secret := source.get("secret"):
                secret_data = secrets[secret["name"]]
                for item in secret.get("items") or [{"key": key, "path": key} for key in secret_data]:
                    (directory / item["path"]).write_text(secret_data[item["key"]])
            else:
                config_map = objects["ConfigMap", source["configMap"]["name"].removeprefix("strictstream-")]
                for name, text in config_map["data"].items():
                    (directory / name).write_text(text.replace('"/run/', f'"{root}/run/'))
                for name, content in config_map.get("binaryData", {}).items():
                    (directory / name).write_bytes(b64decode(content))

    def resolve_variable(variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return secrets[reference["name"]][reference["key"]]
        return f"{root}{variable['value']}" if variable["value"].startswith("/") else variable["value"]

    return {variable["name"]: resolve_variable(variable) for variable in container["env"]}
