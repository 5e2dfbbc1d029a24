"""The plain trainers that the harness is compared with. They import nothing from the harness."""
