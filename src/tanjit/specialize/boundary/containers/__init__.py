"""Containers from outside that come in as more than their parts one by one."""
