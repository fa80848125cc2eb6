"""The kinds of case. A new kind needs a record here, a key in `schema.py` and a module in `worker/loaders`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tfmatrix.plan import modes


@dataclass(frozen=True, kw_only=True)
class CaseKind:
    # The key that lists such a case in the matrix file, as in { model = "net.keras" }.
    name: str
    # The module of `worker/loaders` that loads it.
    loader: str
    # How its file's name may end.
    suffixes: tuple[str, ...]
    # A glob for the file that marks a folder as such a case, if a folder can be one.
    folder_marker: str = ""
    # What a message calls the files that it can be, if their suffixes do not say it well.
    file_nouns: tuple[str, ...] = ()
    # The comment that `init` writes after its entry.
    init_remark: str = ""
    # The keys of its entry that go with this kind alone.
    options: tuple[str, ...] = ()
    # Whether its file is Python source, which results and bug reports show to people.
    is_source: bool = True
    # The name of its only arm in each cell, if it runs as written. It then has no modes and no fixture.
    own_mode: str = ""
    # Whether its step is taken out of a script that was not written as a case.
    is_captured: bool = False
    # The modes that it cannot run in, each with the reason.
    lacks_modes: Mapping[str, str] = field(default_factory=dict)

    @property
    def runs_as_written(self) -> bool:
        return bool(self.own_mode)


CASE = CaseKind(name="case", loader="case_file", suffixes=(".py",), file_nouns=("Python file",), options=("steps",))
MODEL = CaseKind(
    name="model",
    loader="saved_model",
    suffixes=(".keras", ".h5", ".hdf5"),
    folder_marker="saved_model.pb*",
    file_nouns=(".keras file", ".h5 file", "SavedModel folder"),
    init_remark='for real inputs, add inputs = "batch.npz"',
    options=("inputs", "signature", "imports", "safe_mode"),
    is_source=False,
    lacks_modes={modes.SESSION.name: "a saved model is loaded with eager execution on"},
)
SCRIPT = CaseKind(
    name="script",
    loader="script",
    suffixes=(".py",),
    file_nouns=("Python file",),
    options=("outputs", "args"),
    own_mode="script",
)
CAPTURE = CaseKind(
    name="capture",
    loader="capture",
    suffixes=(".py", ".ipynb"),
    file_nouns=("Python file", "notebook"),
    options=("args",),
    is_captured=True,
    lacks_modes={modes.SESSION.name: "a captured script runs with eager execution on"},
)

KINDS: dict[str, CaseKind] = {kind.name: kind for kind in (CASE, MODEL, SCRIPT, CAPTURE)}
