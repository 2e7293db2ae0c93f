"""What the presets know about heads and bodies."""
