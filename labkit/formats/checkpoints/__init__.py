"""Checkpoint files: MindSpore's `.ckpt`, and safetensors."""
