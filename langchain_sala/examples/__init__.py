"""An example, and where its question and its solution stand."""
