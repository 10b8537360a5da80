"""The one finding type, way to declare a rule, and renderer that all checkers share."""
