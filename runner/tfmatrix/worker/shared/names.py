"""The grammar of tensor names. Names are part of the scheme, so a change to them needs a new `SCHEME`.

An output is named by its path in what the step returns, such as `grads/dense/kernel`. The other forms are:

    variables/dense/kernel    a variable, after the step changed it
    loaded/dense/kernel       a variable, as a case with its own weights loaded it
    draws/lstm                no tensor, but the finding that a layer draws its random numbers differently
    printed/line 12 #2        the second value that a line of a script prints
    returned/line 9           what a model returns to a line of a script
    text/line 12              what else a line prints, such as a shape; it must be equal, but is no computed value
    loss@2                    an output of the second step of a case with STEPS
    autodiff = formula        the two outputs of a SAME pair
    dense#2                   the second call of a layer, in an experiment that looks inside a step
    layer output/dense#2      what that call returns
"""

from __future__ import annotations

# With STEPS, a verdict covers this many steps.
JUDGED_STEPS = 3

# Every script that ends normally has this tensor. It is always 0, since any other status is an error.
EXIT_STATUS = "exit status"
# Every captured script that does not train has this one.
END_OF_TEXT = "text/end"

_VARIABLES = "variables/"
_LOADED = "loaded/"
_DRAWS = "draws/"
_PRINTED = "printed/"
_RETURNED = "returned/"
_TEXT = "text/"
_LAYER_OUTPUT = "layer output/"
_STEP = "@"
_PAIR = " = "
_CALL = "#"


def of_variable(path: str) -> str:
    return _VARIABLES + path


def is_variable(name: str) -> bool:
    return name.startswith(_VARIABLES)


def of_loaded(path: str) -> str:
    return _LOADED + path


def is_loaded(name: str) -> bool:
    return name.startswith(_LOADED)


def of_draws(layer: str) -> str:
    return _DRAWS + layer


def of_printed(place: str) -> str:
    return _PRINTED + place


def of_returned(place: str) -> str:
    return _RETURNED + place


def of_text(place: str) -> str:
    return _TEXT + place


def is_text(name: str) -> bool:
    """A case may have an output called `text` too, but its parts are not named after lines."""
    return name == END_OF_TEXT or (name.startswith(_TEXT) and "line " in name)


def variable_path(name: str) -> str:
    """The path of the variable that a `variables/…` or `loaded/…` name stands for."""
    return name.partition("/")[2]


def at_step(name: str, step: int) -> str:
    """The name of an output in a step, counted from 1."""
    if step == 1:
        return name
    return f"{name}{_STEP}{step}"


def is_of_later_step(name: str) -> bool:
    return _STEP in name


def without_step(name: str) -> str:
    return name.partition(_STEP)[0]


def is_within(name: str, container: str) -> bool:
    """Whether a name is `container` itself, an output inside it, or either of these in a later step."""
    return name == container or name.startswith((f"{container}/", f"{container}{_STEP}"))


def of_pair(left: str, right: str) -> str:
    return f"{left}{_PAIR}{right}"


def members(name: str) -> list[str]:
    """The two outputs of a pair's name. Any other name is its own only member."""
    return name.split(_PAIR)


def of_call(layer: str, count: int) -> str:
    """The name of a layer's call, counted from 1."""
    return f"{layer}{_CALL}{count}"


def of_layer_output(call: str) -> str:
    return _LAYER_OUTPUT + call


def is_layer_output(name: str) -> bool:
    return name.startswith(_LAYER_OUTPUT)


def split_call(name: str) -> tuple[str, int]:
    """The layer and the count in the name of a call."""
    layer, _, count = name.rpartition(_CALL)
    return layer, int(count)
