"""Where each configuration ran, in as much detail as a bug report needs."""

from tfmatrix.plan import axes
from tfmatrix.report.summary import cores_of
from tfmatrix.store.documents import CellRecord

HEADS = ("configuration", "TensorFlow", "Keras", "numpy", "Python", "settings in effect", "system", "CPU", "run in")


def _settings(cell: CellRecord) -> str:
    found = []
    for axis in axes.of_part(axes.Part.SETTING):
        value = cell.in_effect.get(axis.name, cell.axes[axis.name])
        is_worth_saying = axis.is_probed or value != axis.default
        if is_worth_saying and value != axes.DEFAULT:
            found.append(axis.words(value))
    return ", ".join(found)


def _system(cell: CellRecord) -> str:
    parts = [cell.machine.get("os"), cell.machine.get("libc"), cell.axes[axes.PLATFORM.name]]
    return ", ".join(str(part) for part in parts if part)


def _cpu(cell: CellRecord) -> str:
    if not cell.machine:
        return ""
    text = f"{cell.machine.get('cpu')}, {cores_of(cell)}"
    if cell.emulated:
        return f"{text}, emulated by {cell.runtime.get('emulator', 'qemu')}"
    return text


def of_cell(cell: CellRecord, label: str) -> list[str]:
    """Gives a value for each of HEADS. One that is not known is empty."""
    versions = [cell.in_effect.get(name, "") for name in (axes.TENSORFLOW.name, axes.KERAS.name, "numpy")]
    values = [label, *versions, cell.machine.get("python", ""), _settings(cell), _system(cell), _cpu(cell)]
    return [*map(str, values), cell.backend]
