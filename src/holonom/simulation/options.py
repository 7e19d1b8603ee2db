"""The checks of a run's `options` and `stabilize`, against what its method takes."""

from collections.abc import Mapping

from holonom.errors import InputError
from holonom.methods.method import Method, Option, Options, Stabilization
from holonom.model import parts
from holonom.model.parameters import evaluate
from holonom.names import listing, suggest

_STYLES = ("auto", "unrolled", "looped")
_COMMON = {"max_step": Option("the longest step under error control", 1e-300)}
_BAUMGARTE = {"alpha": Option("damps the drift"), "beta": Option("pulls the drift back")}


def checked_options(
    method: Method, stabilize: str | None, asked: Mapping[str, object], parameters: Mapping[str, float]
) -> tuple[dict[str, float], str]:
    """The options that are numbers, and the style that the option `compile` gives."""
    known = {**_COMMON, **method.options}
    if stabilize == "baumgarte":
        known |= _BAUMGARTE
    options, style = {}, "auto"
    for written, value in asked.items():
        key = written.lower().replace("-", "_")
        if key == "compile":
            style = str(value).lower()
            if style not in _STYLES:
                raise InputError(f'options.compile: there is no style "{value}". {suggest(str(value), _STYLES)}')
        elif key in known:
            options[key] = _checked_number(method, key, known[key], value, parameters)
        else:
            hint = 'It belongs to stabilize = "baumgarte".' if key in _BAUMGARTE else suggest(key, [*known, "compile"])
            raise InputError(f'options: {method.name} has no option "{written}". {hint}')
    return options, style


def _checked_number(method: Method, key: str, option: Option, value: object, parameters: Mapping[str, float]) -> float:
    try:
        number = evaluate(parts.to_number(value), parameters)
    except ValueError as error:
        raise InputError(f"options.{key}: {error}") from None
    if option.choices and number not in option.choices:
        raise InputError(f"options.{key}: is {number:g}, but {method.name} takes {listing(map(str, option.choices))}.")
    if not option.low <= number <= option.high or (option.whole and number % 1):
        kind = "a whole number" if option.whole else "a number"
        raise InputError(f"options.{key}: is {number:g}, but must be {kind} from {option.low:g} to {option.high:g}.")
    is_whole = option.whole or (bool(option.choices) and number % 1 == 0)
    return int(number) if is_whole else number


def takes_stabilize(method: Method, options: Options) -> bool:
    """Whether the user has a say in how the constraints are held."""
    if method.stabilization is Stabilization.BY_INDEX:
        return options.get("index") == 1
    return method.stabilization is Stabilization.CHOSEN


def checked_stabilize(method: Method, options: Options, asked: str | None) -> str:
    """What the Flow does against drift: "projection", "baumgarte" or "none"."""
    by_index = method.stabilization is Stabilization.BY_INDEX
    if takes_stabilize(method, options):
        if by_index and asked == "baumgarte":
            raise InputError(f"stabilize: at index 1, {method.name} takes projection or none.")
        return asked or "projection"
    if asked is not None:
        raise InputError(f"stabilize: {method.name} holds the constraints by itself. Leave stabilize out.")
    if by_index and options.get("index", 2) == 2:
        return "projection"  # the steps are on the manifold, and this puts the rows between them there too
    return "projection" if method.stabilization is Stabilization.PROJECTION else "none"
