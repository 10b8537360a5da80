"""Container engines, behind one small interface."""
