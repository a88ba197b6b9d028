"""Pictures of a function and of fits. Every label is plain text, never TeX."""
