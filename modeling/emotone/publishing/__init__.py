"""Model cards, and publishing models, adapters and datasets on the Hugging Face Hub."""

from emotone.errors import needs_extra

with needs_extra("train", "Publishing"):
    from emotone.publishing.dataset import publish_dataset
    from emotone.publishing.hub import Published, check_access
    from emotone.publishing.model import publish_adapter, publish_model

__all__ = [
    "Published",
    "check_access",
    "publish_adapter",
    "publish_dataset",
    "publish_model",
]
