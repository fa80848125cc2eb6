"""The project to which a fault is reported, where that is not TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.plan import axes, modes
from tfmatrix.store.documents import CellRecord, Evidence
from tfmatrix.worker.shared.messages import Cause


@dataclass(frozen=True)
class Project:
    name: str
    repository: str  # on GitHub
    why: str

    def sentence(self) -> str:
        return f"This belongs to {self.name} (github.com/{self.repository}), since {self.why}."


_LITERT = Project("LiteRT", "google-ai-edge/LiteRT", "that project looks after the converter and the runtime")
_TF2ONNX = Project(
    "tf2onnx",
    "onnx/tensorflow-onnx",
    "it wrote the graph; if that proves right, ONNX Runtime (github.com/microsoft/onnxruntime) is next",
)
_ONNX_RUNTIME = Project("ONNX Runtime", "microsoft/onnxruntime", "the converted graph is valid, and it fails there")
_KERAS = Project("Keras", "keras-team/keras", "it promises the same results on each of its back ends")


def project_of(mode: str, cells: Sequence[CellRecord], evidence: Evidence) -> Project | None:
    """`evidence` is that of the arm in `mode`, and `cells` are those of the row's two sides."""
    has_failed_in_tensorflow = evidence.cause in (Cause.EXCEPTION.value, Cause.CASE_RULE.value)
    if mode == modes.LITERT.name and not has_failed_in_tensorflow:
        return _LITERT
    if mode == modes.ONNX.name and not has_failed_in_tensorflow:
        return _ONNX_RUNTIME if evidence.cause == Cause.RUNTIME.value else _TF2ONNX
    if any(map(has_other_backend, cells)):
        return _KERAS
    return None


def has_other_backend(cell: CellRecord) -> bool:
    return cell.axes[axes.KERAS_BACKEND.name] != axes.KERAS_BACKEND.default


def versions_beside_tensorflow(cell: CellRecord, mode: str) -> dict[str, str]:
    """Give the versions of the back end, or of the converter and the runtime, that an arm ran with."""
    if mode in cell.mode_locks:
        return cell.mode_locks[mode].packages
    backend = cell.axes[axes.KERAS_BACKEND.name]
    if has_other_backend(cell) and backend in cell.packages:
        return {backend: cell.packages[backend]}
    return {}
