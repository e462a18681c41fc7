"""Generators for rules that their patterns alone rarely make fire: a module per family, a strategy per rule."""
