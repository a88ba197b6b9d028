"""The reverse sweep and forward mode, over any kind of value."""
