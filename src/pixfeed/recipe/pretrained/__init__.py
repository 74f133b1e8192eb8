"""The evaluation recipe of a Hugging Face or timm model, from its configuration files."""
