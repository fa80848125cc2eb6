"""What a worker's pod is made of, and what its status says."""

import json
from collections.abc import Mapping
from typing import Any

from tfmatrix.backends.docker.containers import SCRATCH
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS
from tfmatrix.plan.schema import KubernetesTable

Pod = dict[str, Any]

RUN_LABEL = "tfmatrix/run"
CONTAINER = "worker"

_NOBODY = 65534
_PID_FILE = f"{SCRATCH}/worker.pid"
_SECONDS_FOR_THE_WORKER_TO_COME = 60

# The worker comes by `kubectl exec`, since `attach` would copy all that it says into the node's log. It ends with its
# input. The pod's own process only waits for that, so the pod ends by itself if the controller dies.
_WAIT_FOR_WORKER = f"""
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
deadline = time.monotonic() + {_SECONDS_FOR_THE_WORKER_TO_COME}
while not os.path.islink("{_PID_FILE}") and time.monotonic() < deadline:
    time.sleep(0.2)
while os.path.exists("{_PID_FILE}"):
    time.sleep(0.2)
"""
# It links to its own process, and then becomes the worker, with none of the variables that the pod has.
_BECOME_WORKER = f"""
import json, os, sys
os.symlink("/proc/%d" % os.getpid(), "{_PID_FILE}")
os.execve(sys.executable, [sys.executable] + sys.argv[2:], json.loads(sys.argv[1]))
"""

# A container that waits for one of these reasons will never start. For the others, Kubernetes tries again.
_HOPELESS = ("ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError")
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff")


def manifest(name: str, run_id: str, image: str, python: str, platform: str, table: KubernetesTable) -> Pod:
    """It meets the `restricted` standard of pod security."""
    system, architecture = platform.split("/")
    resources = {"cpu": str(table.cpus)}
    if table.memory:
        resources["memory"] = str(table.memory)

    container = {
        "name": CONTAINER,
        "image": image,
        "command": [python, "-S", "-c", _WAIT_FOR_WORKER],
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [{"name": "scratch", "mountPath": SCRATCH}, {"name": "tmp", "mountPath": "/tmp"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "tmp", "emptyDir": {}}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": _NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": {"kubernetes.io/os": system, "kubernetes.io/arch": architecture, **table.node_selector},
        # Clusters keep pods off their ARM nodes with the first of these, unless a pod says that it fits.
        "tolerations": [{"key": key, "operator": "Exists"} for key in ("kubernetes.io/arch", *table.tolerate)],
        "imagePullSecrets": [{"name": table.pull_secret}] if table.pull_secret else [],
    }
    labels = {"app.kubernetes.io/managed-by": "tfmatrix", RUN_LABEL: run_id}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}


def worker_command(python: str, variables: Mapping[str, str]) -> list[str]:
    return [python, "-S", "-c", _BECOME_WORKER, json.dumps(variables), *PYTHON_ARGUMENTS]


def phase(pod: Pod) -> str:
    return pod["status"].get("phase", "Pending")


def _container_state(pod: Pod, kind: str) -> dict[str, Any]:
    statuses = [status for status in pod["status"].get("containerStatuses", []) if status["name"] == CONTAINER]
    return statuses[0]["state"].get(kind, {}) if statuses else {}


def _condition(pod: Pod, kind: str) -> dict[str, Any]:
    return next((condition for condition in pod["status"].get("conditions", []) if condition["type"] == kind), {})


def _in_words(state: Mapping[str, Any]) -> str:
    return ": ".join(state[part] for part in ("reason", "message") if state.get(part))


def why_waiting(pod: Pod) -> str:
    scheduled = _condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return scheduled.get("message") or _in_words(scheduled)
    return _in_words(_container_state(pod, "waiting"))


def will_never_start(pod: Pod) -> bool:
    has_failed_to_start = _container_state(pod, "terminated").get("reason") == "StartError"
    return has_failed_to_start or _container_state(pod, "waiting").get("reason") in _HOPELESS


def lacks_its_image(pod: Pod) -> bool:
    return _container_state(pod, "waiting").get("reason") in _NO_IMAGE


def why_taken_away(pod: Pod | None) -> str:
    """Say what the cluster or a person has done to a pod. It is empty if nothing."""
    if pod is None:
        return "its pod was deleted"
    disruption = _condition(pod, "DisruptionTarget")
    if disruption.get("status") == "True":
        return f"its pod was taken away: {_in_words(disruption)}"
    if pod["metadata"].get("deletionTimestamp"):
        return "its pod was deleted"
    if pod["status"].get("reason"):
        return f"its pod was stopped: {_in_words(pod['status'])}"
    return ""


def has_lost_its_node(pod: Pod) -> bool:
    """The control plane marks the pods of a silent node as not ready, while their containers still seem to run."""
    is_unready = _condition(pod, "Ready").get("status") == "False"
    seems_ready = any(status["ready"] for status in pod["status"].get("containerStatuses", []))
    return phase(pod) == "Unknown" or (is_unready and seems_ready)


def ran_out_of_memory(pod: Pod) -> bool:
    return _container_state(pod, "terminated").get("reason") == "OOMKilled"


def how_it_ended(pod: Pod) -> str:
    return _in_words(_container_state(pod, "terminated"))
