"""A frozen wav2vec2-family encoder, and the statistics of its layers over a window."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from uncertain_age.errors import InputError, UsageError
from uncertain_age.training.device import Device

_SHORTEST = 1600  # samples


class Encoder:
    def __init__(self, model: Any, device: Device) -> None:
        self.config: dict[str, Any] = model.config.to_dict() | {"_name_or_path": ""}
        self.weights = {name: t.half().numpy() for name, t in model.state_dict().items()}
        self._device = device.torch_device
        self._dtype = torch.bfloat16 if device.bfloat16 else torch.float32
        self._model = model.half().to(self._device, self._dtype).eval()  # as a folder stores it
        # Else the weight of the positional convolution is normalised anew for every window.
        for module in list(model.modules()):
            if torch.nn.utils.parametrize.is_parametrized(module, "weight"):
                torch.nn.utils.parametrize.remove_parametrizations(module, "weight")

    @classmethod
    def named(cls, name: str, layers: int, device: Device) -> "Encoder":
        """The first transformer layers of a model on the Hugging Face hub, or in a folder."""
        transformers = _transformers()
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if not hasattr(config, "conv_kernel") or layers > config.num_hidden_layers:
                raise InputError(
                    f"{name}: not a wav2vec2-family encoder of {layers} layers or more"
                )
            config.update(
                {"num_hidden_layers": layers, "mask_time_prob": 0, "mask_feature_prob": 0}
            )
            model = transformers.AutoModel.from_pretrained(
                name, config=config, use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: {str(error).splitlines()[0]}") from None
        return cls(model, device)

    @classmethod
    def stored(
        cls, config: Mapping[str, Any], weights: Mapping[str, np.ndarray], device: Device
    ) -> "Encoder":
        transformers = _transformers()
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**config))
        model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return cls(model, device)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Samples at 16 kHz to the mean and spread of the transformer's input and layers."""
        samples = np.resize(samples, max(samples.size, _SHORTEST))
        scaled = (samples - samples.mean()) / (samples.std() + 1e-9)
        inputs = torch.as_tensor(scaled, dtype=self._dtype, device=self._device)[None]
        parts = []
        for layer in self._model(inputs, output_hidden_states=True).hidden_states:
            values = layer[0].float()
            mean = values.mean(0)
            parts += [mean, ((values * values).mean(0) - mean * mean).clamp(min=0).sqrt()]
        return torch.cat(parts).cpu().numpy()


def _transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise UsageError(
            "the encoder system needs transformers: install the extra, as in "
            "`.venv/bin/pip install '.[encoder]'`"
        ) from None
    transformers.logging.set_verbosity_error()  # it would list the layers that are left out
    transformers.logging.disable_progress_bar()
    return transformers
