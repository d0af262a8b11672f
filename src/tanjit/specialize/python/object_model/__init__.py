"""Instances of classes: descriptors, stored attributes, assignment, and subclasses of the containers."""
