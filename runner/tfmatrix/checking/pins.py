"""The versions that an environment has, or that a project asks for."""

from dataclasses import dataclass, field
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

# The distributions that hold TensorFlow itself.
TENSORFLOWS = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-gpu",
    "tensorflow-macos",
    "tensorflow-cpu-aws",
    "tensorflow-aarch64",
    "tensorflow-intel",
    "tensorflow-rocm",
    "intel-tensorflow",
    "tf-nightly",
    "tf-nightly-cpu",
)

# Well-known modules whose distribution has another name. Of several, the first is the one that we suggest.
_DISTRIBUTIONS_OF_MODULE = {
    "absl": ("absl-py",),
    "attr": ("attrs",),
    "Bio": ("biopython",),
    "bs4": ("beautifulsoup4",),
    "cv2": ("opencv-python-headless", "opencv-python", "opencv-contrib-python-headless", "opencv-contrib-python"),
    "dateutil": ("python-dateutil",),
    "dotenv": ("python-dotenv",),
    "faiss": ("faiss-cpu",),
    "fitz": ("pymupdf",),
    "gin": ("gin-config",),
    "git": ("gitpython",),
    "hydra": ("hydra-core",),
    "imblearn": ("imbalanced-learn",),
    "kerastuner": ("keras-tuner",),
    "mpl_toolkits": ("matplotlib",),
    "official": ("tf-models-official",),
    "PIL": ("pillow",),
    "pkg_resources": ("setuptools",),
    "pylab": ("matplotlib",),
    "pywt": ("pywavelets",),
    "skimage": ("scikit-image",),
    "sklearn": ("scikit-learn",),
    "skopt": ("scikit-optimize",),
    "sonnet": ("dm-sonnet",),
    "tree": ("dm-tree",),
    "umap": ("umap-learn",),
    "yaml": ("pyyaml",),
}


def likely_distribution(module: str) -> str:
    """Name the distribution that a module most likely comes in. It is for advice, and is never installed unasked."""
    return _DISTRIBUTIONS_OF_MODULE.get(module, (canonicalize_name(module),))[0]


def exact_version(specifier: SpecifierSet) -> str | None:
    for part in specifier:
        if part.operator in ("==", "===") and not part.version.endswith("*"):
            return part.version
    return None


def specifier_for(version: str) -> SpecifierSet:
    """Pin a version, less a label such as `+cpu`, which no public index has."""
    public_version, _, _ = version.partition("+")
    return SpecifierSet(f"=={public_version}")


@dataclass(frozen=True, kw_only=True)
class Pins:
    origin: str  # the file or folder that they come from, as a message names it
    specifiers: dict[str, SpecifierSet] = field(default_factory=dict)  # by the distribution's normalised name
    python: str | None = None  # such as "3.11", if it is known

    @property
    def tensorflow(self) -> SpecifierSet | None:
        for name in TENSORFLOWS:
            if name in self.specifiers:
                return self.specifiers[name]
        return None

    def version_of(self, name: str) -> str | None:
        return exact_version(self.specifiers.get(name, SpecifierSet()))

    def distributions_of(self, module: str) -> list[str]:
        """Name the distributions among these that hold a module, such as `sklearn.metrics`."""
        top, *inner = module.split(".")
        candidates = [*_DISTRIBUTIONS_OF_MODULE.get(top, ()), top, f"python-{top}", f"py{top}"]
        for count in range(1, len(inner) + 1):  # as google.cloud.storage is in google-cloud-storage
            candidates.append("-".join([top, *inner[:count]]))

        for candidate in map(canonicalize_name, candidates):
            if candidate in self.specifiers:
                return [candidate]
        return []

    def own_code(self, top_module: str) -> Path | None:
        """Find a module that can be imported here, but comes from no index."""
        return None
