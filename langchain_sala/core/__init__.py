"""Contains only the documented import path `core.pictures.terminal`."""
