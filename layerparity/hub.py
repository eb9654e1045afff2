"""A model of transformers, by its name on the Hugging Face hub or by its folder.

Only the library's own classes are built, so no code from a repository ever runs.
"""

import os
import re
from pathlib import Path
from typing import Any

from parity_core.errors import summary_of

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A name that ends so is a mistyped path, and is not sent to the hub.
_OF_FILES = ".tflite .onnx .pt2 .keras .h5 .hdf5 .safetensors .pt .pth .pb .npz .py".split()
_OLDEST_RELEASE = 5
# What wav2vec 2.0 and its kin put in place of masked frames. Checkpoints often leave it out.
_ONLY_IN_PRETRAINING = "masked_spec_embed"
_INSTALL = "hub models need an extra; run pip install 'layerparity[transformers]'"
_OWN_WAY = "load the model in Python, and pass that"


def is_on_the_hub(model: Any) -> bool:
    """A folder that `save_pretrained` wrote counts too."""
    if not isinstance(model, str | os.PathLike):
        return False
    path = Path(model).expanduser()
    if path.exists():
        return (path / "config.json").is_file() and not (path / "saved_model.pb").exists()
    is_a_path = path.parent.is_dir() or path.suffix.lower() in _OF_FILES
    return isinstance(model, str) and bool(_NAME.fullmatch(model)) and not is_a_path


def resolved(model: Any) -> Any:
    """The model that a hub name stands for. Anything else is left as it is."""
    return _loaded(str(Path(model).expanduser())) if is_on_the_hub(model) else model


def _loaded(name: str) -> Any:
    try:
        import transformers
    except ImportError:
        raise ImportError(f"{name} is no file here, and {_INSTALL}") from None
    if int(transformers.__version__.partition(".")[0]) < _OLDEST_RELEASE:
        raise ImportError(f"transformers {transformers.__version__} is too old; {_INSTALL}")
    try:
        stored, _ = transformers.PreTrainedConfig.get_config_dict(name)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{name} is no file here, and its config did not come from the hub "
            f"({summary_of(error)}); check the name and the network"
        ) from None
    kind = _class_named_in(name, stored, transformers)
    try:
        model, loading = kind.from_pretrained(
            name,
            dtype="float32",
            trust_remote_code=False,
            # A config may name kernels, which would be fetched from the hub and run.
            attn_implementation=None,
            experts_implementation=None,
            output_loading_info=True,
        )
    except Exception as error:  # The library has its own kinds.
        raise ValueError(f"cannot load {name} ({summary_of(error)}); {_OWN_WAY}") from error
    model = _with_no_random_weight(name, model, sorted(loading["missing_keys"]))
    model.config.use_cache = False  # A cache is no tensor, and so cannot be compared.
    return model.eval()


def _with_no_random_weight(name: str, model: Any, missing: list[str]) -> Any:
    """A checkpoint may name a class with a head that it has no weights for, as some of
    sentence-transformers do. It is then the model below that head."""
    for key in [key for key in missing if key.endswith(_ONLY_IN_PRETRAINING)]:
        model.get_parameter(key).data.zero_()
        missing.remove(key)
    if not missing:
        return model
    below = f"{model.base_model_prefix}."
    if model.base_model is not model and not any(key.startswith(below) for key in missing):
        return model.base_model
    raise ValueError(
        f"{name} has no values for {len(missing)} weights of {type(model).__name__}, such as "
        f"{missing[0]}, which would be random; {_OWN_WAY}"
    )


def _class_named_in(name: str, config: dict[str, Any], transformers: Any) -> Any:
    if not (classes := config.get("architectures")):
        raise ValueError(f"the config of {name} names no class of transformers; {_OWN_WAY}")
    if config.get("quantization_config"):  # Its layers would come from other packages or the hub.
        raise ValueError(f"{name} is stored quantised; {_OWN_WAY}")
    kind = getattr(transformers, str(classes[0]), None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        raise ValueError(
            f"{name} names the class {classes[0]}, which transformers does not have, and a "
            f"repository's own code is never run; if you trust it, {_OWN_WAY}"
        )
    return kind
