"""The built-in cases, each written as a user would write one."""
