"""Instantiation of objects from plain config, validated against the annotations of each constructor.

A config may come with a study or a result, so a `_target_` must implement its role, and is never imported from a data
or output directory.
"""

import os
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, get_protocol_members, is_protocol

from stresspipe.errors import UserError, suggest_closest
from stresspipe.factor import Factor, convert_value, flatten_annotation, get_annotations
from stresspipe.utils.protocols import Estimator, Forecaster, HasParameters, Sampler, Splitter, get_signature_parameters

_protected_directories: ContextVar[tuple[Path, ...]] = ContextVar("protected_directories", default=())
_config_directories: set[Path] = set()
# The protocols that a `_target_` may implement where no annotation names one, as within another library's estimator.
_PIPELINE_PROTOCOLS: tuple[type, ...] = (Estimator, Sampler, Splitter, Forecaster, HasParameters)


def instantiate(
    config: Any,
    key: str,
    default_class: type | None = None,
    extra_keys: Iterable[str] = (),
    allowed_types: Sequence[type] = _PIPELINE_PROTOCOLS,
) -> Any:
    """Instantiate the class that `config` names as its `_target_`, and all nested ones.

    Parameters
    ----------
    config : Any
        A dict of constructor arguments, a list of configs, or a plain value, which is returned unchanged.
    key : str
        The dotted config key of `config`, for error messages. It is empty at the root.
    default_class : type, optional
        The class to instantiate if there is no `_target_`. A `_target_` must then be a subclass of it.
    extra_keys : iterable of str
        Valid keys that the caller removed from `config`. They are suggested for a misspelt key too.
    allowed_types : sequence of type
        Without `default_class`, a `_target_` is called only if it implements one of these protocols or base classes.

    Returns
    -------
    Any
        The instance, the list of instances, or the plain value.
    """
    if isinstance(config, list):
        return [instantiate(item, f"{key}.{index}", allowed_types=allowed_types) for index, item in enumerate(config)]
    if isinstance(config, dict) and ("_target_" in config or default_class):
        target = (
            resolve_target(config["_target_"], key, [default_class] if default_class else allowed_types)
            if "_target_" in config
            else default_class
        )
        params = {name: value for name, value in config.items() if name != "_target_"}
        return _call_constructor(target, params, key, extra_keys)
    if default_class and not isinstance(config, default_class):
        raise UserError(f"{key} must be a mapping of keys to values, not {config!r}.")
    return config


def resolve_target(class_path: object, key: str, allowed_types: Sequence[type]) -> type:
    """Import `class_path`, the `_target_` of `key`. Raise UserError unless it implements one of `allowed_types`."""
    if not allowed_types:
        raise UserError(f"{key} takes plain values, but has the _target_ '{class_path}'.")
    target = _import_class(class_path, key)
    if any(_is_implementation(target, allowed_type) for allowed_type in allowed_types):
        return target
    if not is_protocol(allowed_types[0]):
        base_path = f"{allowed_types[0].__module__}.{allowed_types[0].__name__}"
        raise UserError(f"{key}._target_ is '{class_path}', but must be a subclass of {base_path}.")
    protocol_names = " or ".join(protocol.__name__ for protocol in allowed_types)
    raise UserError(
        f"{key}._target_ is '{class_path}', which does not implement {protocol_names}. "
        "docs/extending.md lists the required methods."
    )


def collect_target_paths(config: Any) -> set[str]:
    """Collect the class path of every `_target_` in `config`, at any depth."""
    if isinstance(config, dict):
        top_level_paths = {str(config["_target_"])} if "_target_" in config else set()
        return top_level_paths | collect_target_paths(list(config.values()))
    return set().union(*map(collect_target_paths, config)) if isinstance(config, list) else set()


def add_config_directories(directories: Iterable[Path]) -> None:
    """Make the modules in these `--config-dir` directories importable, also in worker processes."""
    for directory in directories:
        _config_directories.add(directory.resolve())
        if str(directory.absolute()) not in sys.path:
            sys.path.append(str(directory.absolute()))


def get_config_directories() -> list[Path]:
    """Return the resolved `--config-dir` directories, sorted."""
    return sorted(_config_directories)


@contextmanager
def protect_directories(paths: Iterable[object]) -> Iterator[None]:
    """Block imports from the data and output directories in `paths`. For a YAML file, block its directory."""
    resolved_paths = [Path(os.path.realpath(Path(str(path)).expanduser())) for path in paths if path]
    directories = [path.parent if path.suffix.lower() in (".yaml", ".yml") else path for path in resolved_paths]
    token = _protected_directories.set((*_protected_directories.get(), *directories))
    try:
        yield
    finally:
        _protected_directories.reset(token)


def _import_class(class_path: object, key: str) -> type:
    """Import the class at `class_path` from the installed packages, a config directory or the working directory.

    `key` is the config key that holds the `_target_`, for error messages.
    """
    target_key = f"{key}._target_".lstrip(".")
    components = str(class_path).replace(":", ".").split(".")
    if not all(component.isidentifier() for component in components):
        raise UserError(
            f"{target_key}: cannot import '{class_path}'. Expected a dotted path such as my_models.MyModel."
        )
    if components[0] in sys.stdlib_module_names - {"__main__"} or "__main__" in components[1:]:
        raise UserError(f"{target_key} is '{class_path}', which is not a pipeline class. See docs/extending.md.")
    search_path = [*sys.path, str(Path.cwd())]
    module_files = _find_module_files(components, search_path)
    for module_file in module_files:
        _check_module_trusted(module_file, str(class_path), target_key)
    if module_files and not _find_module_files(components, sys.path):
        sys.path.append(search_path[-1])
    try:
        target = pkgutil.resolve_name(str(class_path))
    except (ImportError, AttributeError, ValueError) as error:
        hint = "" if module_files else " For your own module, pass its directory as --config-dir DIR."
        raise UserError(f"{target_key}: cannot import '{class_path}' ({error}).{hint}") from error
    # A module also exposes what it imported, such as `os`.
    if not isinstance(target, type) or target.__module__.partition(".")[0] in sys.stdlib_module_names - {"__main__"}:
        raise UserError(f"{target_key} is '{class_path}', which is not a pipeline class. See docs/extending.md.")
    return target


def _find_module_files(components: list[str], search_path: list[str]) -> list[Path]:
    """Find the files that importing this dotted name would execute, without importing any."""
    files: list[Path] = []
    if components[0] in ("stresspipe", "__main__"):
        return files
    for component in components:
        spec = PathFinder.find_spec(component, search_path)
        if spec is None:
            break
        if spec.origin:
            files.append(Path(spec.origin).resolve())
        # A namespace package's own path object would look its parent up among the imported modules.
        search_path = [str(Path(directory, component)) for directory in search_path if not spec.origin]
        search_path = search_path or list(spec.submodule_search_locations or ())
    return files


def _check_module_trusted(file: Path, class_path: str, target_key: str) -> None:
    """Raise UserError if `file` is in a protected directory, unless it is in a trusted directory within that."""
    site_directories = [Path(path).resolve() for path in (sysconfig.get_path("purelib"), *site.getsitepackages())]
    trusted_directories = [
        directory for directory in (*_config_directories, *site_directories) if file.is_relative_to(directory)
    ]
    for directory in _protected_directories.get():
        # A config directory that merely contains the data directory does not make it trusted.
        if file.is_relative_to(directory) and not any(path.is_relative_to(directory) for path in trusted_directories):
            raise UserError(
                f"{target_key}: '{class_path}' is defined in {file}, within the data or output directory {directory}. "
                f"If you trust that code, add --config-dir {file.parent}."
            )


def _is_implementation(target: type, interface: type) -> bool:
    """Test whether `target` is a subclass of `interface`, or has all its members if that is a protocol."""
    if not is_protocol(interface):
        return issubclass(target, interface)
    members = get_protocol_members(interface)
    if not all(hasattr(target, member) for member in members):
        return False
    # File objects have a `read` too, and their constructors can truncate a file.
    return "read" not in members or _count_required_parameters(target, "read") == _count_required_parameters(
        interface, "read"
    )


def _count_required_parameters(owner: type, method_name: str) -> int:
    """Count the required positional parameters of a method, without `self`. A compiled method counts as having none."""
    try:
        parameters = get_signature_parameters(getattr(owner, method_name)).values()
    except TypeError, ValueError:
        return 0
    return sum(
        parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        and parameter.name != "self"
        for parameter in parameters
    )


def _call_constructor(target: Any, params: dict[str, Any], key: str, extra_keys: Iterable[str]) -> Any:
    """Call `target` with the converted `params`. Raise UserError if it is abstract, or a key is unknown or missing."""
    if missing_methods := sorted(getattr(target, "__abstractmethods__", ())):
        raise UserError(f"{key}: {target.__name__} must implement {', '.join(missing_methods)}. See docs/extending.md.")
    signature = get_signature_parameters(target)
    accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values())
    prefix = f"{key}." if key else ""
    for name in params:
        if name not in signature and not accepts_any_keyword:
            suggestion = suggest_closest(prefix + str(name), [prefix + option for option in (*signature, *extra_keys)])
            raise UserError(f"Unknown key '{prefix}{name}'. {suggestion}".strip())
    for name, parameter in signature.items():
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if parameter.default is parameter.empty and not is_variadic and name not in params:
            raise UserError(f"{prefix}{name} is required.")
    return target(**{name: _build_argument(target, name, value, prefix + name) for name, value in params.items()})


def _build_argument(target: type, name: str, value: Any, key: str) -> Any:
    """Instantiate `value`, and convert it to the annotated type of parameter `name` if `target` is a `Factor`."""
    annotation = get_annotations(target).get(name, Any) if Factor in target.__mro__ else Any
    if isinstance(annotation, type) and issubclass(annotation, Factor):
        return instantiate(value, key, annotation)
    return convert_value(annotation, instantiate(value, key, allowed_types=_get_allowed_types(annotation)), key)


def _get_allowed_types(annotation: Any) -> Sequence[type]:
    """Return the protocols and classes that `annotation` allows. A dict or a list of plain values allows none."""
    if annotation in (Any, object):
        return _PIPELINE_PROTOCOLS
    classes = [leaf for leaf in flatten_annotation(annotation) if isinstance(leaf, type) and leaf is not Any]
    return [leaf for leaf in classes if leaf.__module__ != "builtins"]
