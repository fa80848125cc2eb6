"""Talk to one namespace of a Kubernetes cluster, through kubectl and the user's own kubeconfig."""

import contextlib
import json
import os
from dataclasses import dataclass
from typing import Any

from tfmatrix.backends.clusters.commands import output_of
from tfmatrix.errors import NotRun
from tfmatrix.plan.schema import KubernetesTable

_KUBECONFIG = "KUBECONFIG"


@dataclass(frozen=True)
class Kubectl:
    """Each field is empty where kubectl is to choose."""

    context: str
    namespace: str
    kubeconfig: str

    @classmethod
    def for_table(cls, table: KubernetesTable) -> "Kubectl":
        """The context is settled now, so that a `use-context` in another terminal moves no pod to another cluster."""
        context = table.context or ""
        if not context:
            with contextlib.suppress(NotRun):  # inside a pod there is none
                context = output_of(["kubectl", "config", "current-context"]).strip()

        paths = filter(None, os.environ.get(_KUBECONFIG, "").split(os.pathsep))
        return cls(context, table.namespace or "", os.pathsep.join(map(os.path.abspath, paths)))

    def command(self, *words: str) -> list[str]:
        chosen = {"context": self.context, "namespace": self.namespace}
        return ["kubectl", *(f"--{flag}={value}" for flag, value in chosen.items() if value), *words]

    def variables(self) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if name != _KUBECONFIG}
        if self.kubeconfig:
            variables[_KUBECONFIG] = self.kubeconfig
        return variables

    def run(self, *words: str, stdin: str = "") -> str:
        return output_of(self.command(*words), stdin, self.variables())

    def create(self, manifest: dict[str, Any], *flags: str) -> None:
        self.run("create", "--filename=-", "--validate=false", *flags, stdin=json.dumps(manifest))

    def pods(self, selector: str) -> dict[str, dict[str, Any]]:
        """Describe the pods that have a label, by their names."""
        listed = json.loads(self.run("get", "pods", f"--selector={selector}", "--output=json"))
        return {pod["metadata"]["name"]: pod for pod in listed["items"]}

    def delete(self, *which: str) -> None:
        """Return when the pods are gone, or when a lost node holds that up."""
        self.run("delete", "pods", *which, "--ignore-not-found", "--timeout=20s")
